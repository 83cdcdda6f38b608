#include "graph/weights.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "format/hdf5_snapshots.hpp"

namespace caffe {
namespace {

// Gathers the values of files, so that the net changes only once all of them are known to fit.
class Staging {
 public:
  Staging(const Graph& graph, ShapeMismatch mismatch, Problems* problems)
      : graph_(graph), mismatch_(mismatch), problems_(problems) {}

  void add(Caffemodel model, const std::string& path) {
    std::vector<Match> added;
    for (const Match& match : find_matches(model, path)) {
      if (tolerate(problems_, [&] { add_layer(*match.node, *match.stored, path); }))
        added.push_back(match);
    }
    // Only now, since a blob that one layer lacks may have come with another that shares it.
    for (const Match& match : added) {
      if (lacks_blobs(*match.node))
        tolerate(problems_, [&] { wrong_count(*match.node, *match.stored, path); });
    }
  }

  /// The layers that nothing gives values to.
  std::vector<std::string> missing() const {
    std::vector<std::string> names;
    for (const Node& node : graph_.nodes) {
      if (!node.params.empty() && !matched_.contains(&node) && !node.spec.has_weights() &&
          lacks_blobs(node))
        names.push_back(node.spec.name);
    }
    return names;
  }

  void commit(Device& device) const {
    for (const auto& [parameter, values] : values_)
      write(device, values, parameter->mutable_values());
  }

 private:
  struct Match {
    const Node* node;
    LayerWeights* stored;
  };

  std::vector<Match> find_matches(Caffemodel& model, const std::string& path) {
    std::unordered_map<std::string, const Node*> by_name;
    std::multimap<std::string, const Node*> unnamed;  // by top
    std::vector<std::string> ours;
    for (const Node& node : graph_.nodes) {
      by_name.try_emplace(node.spec.name, &node);
      if (node.params.empty()) continue;
      by_name[node.spec.weights_name()] = &node;
      ours.push_back(node.spec.name);
      if (is_unnamed(node.spec.name)) unnamed.emplace(first_of(node.spec.tops), &node);
    }
    const Node* only_unnamed = unnamed.size() == 1 ? unnamed.begin()->second : nullptr;
    const auto find = [&](const LayerWeights& stored) -> const Node* {
      if (!stored.name.empty()) return by_name[stored.name];
      if (only_unnamed != nullptr) return std::exchange(only_unnamed, nullptr);
      const auto [same_top, end] = unnamed.equal_range(first_of(stored.tops));
      return same_top != end ? unnamed.extract(same_top).mapped() : nullptr;
    };
    std::vector<Match> matches;
    std::vector<std::string> theirs;
    for (LayerWeights& stored : model.layers) {
      if (stored.blobs.empty()) continue;
      theirs.push_back(stored.name);
      const Node* node = find(stored);
      if (node != nullptr && !node->params.empty()) {
        matches.push_back({node, &stored});
      } else if (node != nullptr) {
        node->spec.location().warn("a ", node->spec.type, " layer takes no weights, so those in ",
                                   path, " are not used");
      }
    }
    if (matches.empty() && !ours.empty()) {
      fail("no layer name in ", path, " matches the net: the file has weights for ",
           theirs.empty() ? "no layer" : quote_some(theirs, 3), ", and ", graph_.location.file,
           " needs them for ", quote_some(ours, 3));
    }
    for (const auto& [node, stored] : matches) matched_.insert(node);
    return matches;
  }

  void add_layer(const Node& node, LayerWeights& stored, const std::string& path) {
    const std::size_t count = stored.blobs.size();
    try {
      const auto* format = node.layer->as<StoredInDialects>();
      if (format != nullptr && std::ranges::none_of(stored.blobs, is_absent))
        format->from_stored(stored);
    } catch (const Error& error) {
      return misfit(node, concat(path, ": ", error.what()));
    }
    if (count > node.params.size()) wrong_count(node, stored, path);
    for (std::size_t i = 0; i < min(count, node.params.size()); ++i) {
      Array& blob = stored.blobs[i];
      if (is_absent(blob)) continue;
      if (!fits(blob.shape, node.param_shapes[i], stored.four_axes)) {
        misfit(node, concat("blob ", i, " has shape ", node.param_shapes[i], ", but ", blob.shape,
                            " in ", path));
        continue;
      }
      if (!all_finite(blob))
        node.spec.location().fail("blob ", i, " in ", path, " holds NaN or infinite values");
      values_[node.params[i].get()] = std::move(blob.values);
    }
  }

  // A BatchNorm's scale and bias may be absent from a file that has its statistics.
  bool lacks_blobs(const Node& node) const {
    const bool has_statistics = node.params[0]->kind == ParameterSpec::Kind::kStatistic;
    return !skipped_.contains(&node) && std::ranges::any_of(node.params, [&](const auto& p) {
      return !values_.contains(p.get()) &&
             (!has_statistics || p->kind == ParameterSpec::Kind::kStatistic);
    });
  }

  void misfit(const Node& node, const std::string& how) {
    if (mismatch_ == ShapeMismatch::kFail)
      node.spec.location().fail(how, "; if it is to be trained afresh, rename the layer");
    node.spec.location().warn(how, "; what does not fit is skipped, and starts from its filler");
    skipped_.insert(&node);
  }

  void wrong_count(const Node& node, const LayerWeights& stored, const std::string& path) {
    misfit(node,
           concat("it has ", node.params.size(), " blobs, but ", path, " has ",
                  stored.blobs.size() == node.params.size() ? "fewer" : concat(stored.blobs.size()),
                  " for it"));
  }

  static bool is_absent(const Array& blob) { return blob.values.empty(); }
  static std::string first_of(const std::vector<std::string>& tops) {
    return tops.empty() ? "" : tops[0];
  }

  const Graph& graph_;
  ShapeMismatch mismatch_;
  Problems* problems_;
  std::unordered_map<Parameter*, std::vector<float>> values_;
  std::unordered_set<const Node*> matched_, skipped_;
};

}  // namespace

void load_weights(const Graph& graph, Device& device, const std::vector<std::string>& paths,
                  MissingWeights missing, ShapeMismatch mismatch, Problems* problems) {
  Staging staging(graph, mismatch, problems);
  for (const std::string& path : paths) staging.add(read_caffemodel(path), path);
  if (const std::vector<std::string> without = staging.missing(); !without.empty()) {
    if (paths.empty()) fail("the flag -weights is missing; it names the trained caffemodel");
    const std::string message = concat(join(paths, ", "), " has no weights for these layers of ",
                                       graph.location.file, ": ", quote_some(without, 50));
    if (missing == MissingWeights::kFail) fail(message);
    LOG(WARNING) << message << "; they start from their fillers";
  }
  staging.commit(device);
}

void load_weights(const Graph& graph, Device& device, const Caffemodel& model) {
  Staging staging(graph, ShapeMismatch::kFail, nullptr);
  staging.add(model, "the new model");
  staging.commit(device);
}

Caffemodel stored_weights(const Graph& graph, Device& device) {
  Caffemodel model{graph.name};
  for (const Node& node : graph.nodes) {
    if (node.is_inserted) continue;
    LayerWeights weights{node.spec.name, node.spec.type, node.spec.bottoms, node.spec.tops};
    weights.settings = node.spec.settings;
    for (std::size_t i = 0; i < node.params.size(); ++i)
      weights.blobs.push_back(
          {node.param_shapes[i], read(device, node.params[i]->values()).values});
    if (const auto* format = node.layer->as<StoredInDialects>()) format->to_stored(weights);
    model.layers.push_back(std::move(weights));
  }
  return model;
}

std::uint32_t save_weights(const Graph& graph, Device& device, const std::string& path,
                           bool as_hdf5) {
  Caffemodel model = stored_weights(graph, device);
  // Other Caffes can match one layer without a name, though not several.
  const auto is_nameless = [](const LayerWeights& layer) {
    return is_unnamed(layer.name) && !layer.blobs.empty();
  };
  if (std::ranges::count_if(model.layers, is_nameless) == 1) {
    LayerWeights& layer = *std::ranges::find_if(model.layers, is_nameless);
    if (layer.name == default_name(layer.type, layer.tops)) layer.name.clear();
  }
  auto layer = model.layers.begin();
  for (const Node& node : graph.nodes) {
    if (!node.is_inserted && !std::ranges::all_of(layer++->blobs, all_finite))
      node.spec.location().fail("its weights are no longer finite, so ", path, " is not written");
  }
  return as_hdf5 ? write_hdf5_weights(path, model) : write_caffemodel(path, model);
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
