#include "graph/weights.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <unordered_map>

namespace caffe {
namespace {

using Staged = std::unordered_map<Parameter*, std::vector<float>>;

void stage_layer(const Node& node, LayerWeights stored, const std::string& path, Staged& staged) {
  const SourceLocation& location = node.spec.location();
  const std::size_t found = stored.blobs.size();
  try {
    if (const auto* format = node.layer->as<StoredInDialects>()) format->from_stored(stored);
  } catch (const Error& error) {
    location.fail(path, ": ", error.what());
  }
  // A BatchNorm's scale and bias may be absent from a file that has its statistics.
  const bool partial = node.params[0]->kind == ParameterSpec::Kind::kStatistic;
  if (found > node.params.size() || (found < node.params.size() && !partial)) {
    location.fail("it has ", node.params.size(), " blobs, but ", path, " has ", found,
                  " for it; rename the layer to start it afresh");
  }
  for (std::size_t i = 0; i < found; ++i) {
    Array& blob = stored.blobs[i];
    if (!fits(blob.shape, node.param_shapes[i])) {
      location.fail("blob ", i, " has shape ", node.param_shapes[i], ", but ", blob.shape, " in ",
                    path, "; if it is to be trained afresh, rename the layer");
    }
    if (!all_finite(blob)) location.fail("blob ", i, " in ", path, " holds NaN or infinite values");
    staged[node.params[i].get()] = std::move(blob.values);
  }
}

void stage_model(const Graph& graph, Caffemodel model, const std::string& path, Staged& staged,
                 Problems* problems) {
  std::unordered_map<std::string, const Node*> layers;
  std::vector<std::string> ours;
  for (const Node& node : graph.nodes) {
    if (node.params.empty()) continue;
    layers[node.spec.name] = &node;
    ours.push_back(node.spec.name);
  }
  std::vector<std::string> theirs;
  bool matched = false;
  for (LayerWeights& stored : model.layers) {
    if (stored.blobs.empty()) continue;
    theirs.push_back(stored.name);
    if (const auto found = layers.find(stored.name); found != layers.end()) {
      tolerate(problems, [&] { stage_layer(*found->second, std::move(stored), path, staged); });
      matched = true;
    }
  }
  if (!matched && !ours.empty()) {
    fail("no layer name in ", path, " matches the net: the file has weights for ",
         theirs.empty() ? "no layer" : quote_some(theirs, 3), ", and ", graph.location.file,
         " needs them for ", quote_some(ours, 3));
  }
}

}  // namespace

bool fits(const Shape& stored, const Shape& wanted) {
  std::vector<Index> a = stored.sizes();
  std::vector<Index> b = wanted.sizes();
  std::erase(a, 1);
  std::erase(b, 1);
  return a == b;
}

void load_weights(const Graph& graph, Device& device, const std::vector<std::string>& paths,
                  MissingWeights missing, Problems* problems) {
  Staged staged;
  for (const std::string& path : paths)
    stage_model(graph, read_caffemodel(path), path, staged, problems);

  std::vector<std::string> without;
  for (const Node& node : graph.nodes) {
    if (!node.params.empty() && !staged.contains(node.params[0].get()))
      without.push_back(node.spec.name);
  }
  if (!without.empty() && paths.empty())
    fail("the flag -weights is missing; it names the trained caffemodel");
  if (!without.empty()) {
    const std::string message = concat(join(paths, ", "), " has no weights for these layers of ",
                                       graph.location.file, ": ", quote_some(without, 50));
    if (missing == MissingWeights::kFail) fail(message);
    LOG(WARNING) << message << "; they start from their fillers";
  }
  for (const auto& [parameter, values] : staged) write(device, values, parameter->mutable_values());
}

void load_weights(const Graph& graph, Device& device, const Caffemodel& model) {
  Staged staged;
  stage_model(graph, model, "the new model", staged, nullptr);
  for (const auto& [parameter, values] : staged) write(device, values, parameter->mutable_values());
}

Caffemodel stored_weights(const Graph& graph, Device& device) {
  Caffemodel model{graph.name};
  for (const Node& node : graph.nodes) {
    if (node.is_inserted) continue;
    LayerWeights weights{node.spec.name, node.spec.type, node.spec.bottoms, node.spec.tops};
    for (std::size_t i = 0; i < node.params.size(); ++i)
      weights.blobs.push_back(
          {node.param_shapes[i], read(device, node.params[i]->values()).values});
    if (const auto* format = node.layer->as<StoredInDialects>()) format->to_stored(weights);
    model.layers.push_back(std::move(weights));
  }
  return model;
}

std::uint32_t save_weights(const Graph& graph, Device& device, const std::string& path) {
  const Caffemodel model = stored_weights(graph, device);
  auto layer = model.layers.begin();
  for (const Node& node : graph.nodes) {
    if (!node.is_inserted && !std::ranges::all_of(layer++->blobs, all_finite))
      node.spec.location().fail("its weights are no longer finite, so ", path, " is not written");
  }
  return write_caffemodel(path, model);
}

void validate_initial_weights(const Graph& graph, Device& device) {
  const auto all_zero = [&](const ParameterPointer& parameter) {
    return std::ranges::all_of(read(device, parameter->values()).values, std::logical_not());
  };
  for (const Node& node : graph.nodes) {
    if (node.params.empty()) continue;
    const ParameterSpec::Kind kind = node.params[0]->kind;
    if (kind == ParameterSpec::Kind::kWeights && all_zero(node.params[0])) {
      node.spec.location().warn("its weights are all zero; set a weight_filler, such as msra");
    }
    if (kind == ParameterSpec::Kind::kScale && all_zero(node.params[0])) {
      node.spec.location().warn("its scale is all zero; give it a filler with value: 1");
    }
    if (kind == ParameterSpec::Kind::kStatistic && !updates_statistics(*node.layer) &&
        all_zero(node.params[1])) {
      node.spec.location().warn("use_global_stats is true, but no statistics were loaded");
    }
  }
}

}  // namespace caffe
