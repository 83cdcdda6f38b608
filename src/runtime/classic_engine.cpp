#include <glog/logging.h>

#include "caffe-classic/caffe/doppio/engine.hpp"
#include "graph/parameters.hpp"
#include "graph/weights.hpp"
#include "ops/transfer.hpp"
#include "runtime/gpu.hpp"
#include "runtime/open_net.hpp"
#include "transform/splits.hpp"

namespace caffe::doppio {
namespace {

// A program that has asked for this many inner blobs probably walks through all of them.
constexpr int kMostBlobsKeptSingly = 4;

// The mode is compiled into these programs, so their users have no flag to ask for the CPU.
std::optional<int> usable_gpu(int gpu) {
  if (gpu < 0) return std::nullopt;
  try {
    count_gpus();
    return gpu;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    LOG(WARNING) << message.substr(0, message.rfind(';')) << "; nets run on the CPU";
    return std::nullopt;
  }
}

NetOptions net_options(const EngineOptions& options) {
  return {.variant = {options.training ? NetPhase::kTrain : NetPhase::kTest, options.level,
                      options.stages},
          .run = {.gpu = usable_gpu(options.gpu)},
          .seed = options.seed};
}

Settings parsed(const std::string& prototxt) {
  return Settings::parse(prototxt, "NetParameter", {"the NetParameter"});
}

NetDescription described(const Settings& prototxt, const NetVariant& variant) {
  NetDescription net = describe_net(prototxt, variant);
  for (const LayerSpec& layer : net.layers) {
    // MemoryDataLayer::AddMatVector applies it.
    if (layer.settings.has("memory_data_param")) layer.settings.skip("transform_param");
  }
  return net;
}

std::vector<int> sizes_of(const Shape& shape) {
  return {shape.sizes().begin(), shape.sizes().end()};
}

}  // namespace

struct Engine::State : OpenNet {
  State(const Settings& prototxt, const NetOptions& given)
      : OpenNet(described(prototxt, given.variant), given) {
    outline.name = description.name;
    auto node = net.graph().nodes.begin();
    for (const LayerSpec& layer : with_splits(description).layers) {
      while (node != net.graph().nodes.end() && node->is_inserted) ++node;
      const bool is_written = node != net.graph().nodes.end() && node->spec.name == layer.name;
      add_layer(layer, is_written ? &*node++ : nullptr);
    }
    for (const ValueId id : net.outputs()) outline.outputs.push_back(blobs.at(value(id).name));
  }

  // Without a node, it is a Split that only Caffe would have.
  void add_layer(const LayerSpec& spec, const Node* node) {
    Outline::Layer layer{spec.name, spec.type, spec.settings.serialize()};
    for (const std::string& bottom : spec.bottoms) layer.bottoms.push_back(blobs.at(bottom));
    for (const std::string& top : spec.tops) {
      const auto [entry, is_new] = blobs.try_emplace(top, values.size());
      layer.tops.push_back(entry->second);
      if (!is_new) continue;
      outline.blobs.push_back(top);
      values.push_back(node != nullptr ? net.find(top) : values[layer.bottoms[0]]);
      if (node != nullptr && node->is_input()) outline.inputs.push_back(entry->second);
    }
    if (node != nullptr) {
      for (const Shape& shape : node->param_shapes)
        layer.parameter_shapes.push_back(sizes_of(shape));
      layer.takes_samples = node->layer->as<Feedable>() != nullptr;
    }
    nodes.push_back(node);
    outline.layers.push_back(std::move(layer));
  }

  const Value& value(ValueId id) const { return net.graph().values[id]; }

  void keep(ValueId id) {
    if (value(id).kept) return;
    net.keep(++blobs_kept > kMostBlobsKeptSingly ? values : std::vector{id});
  }

  bool has_unused_rows(ValueId id) const {
    return net.has_results() && net.graph().padding_of(id) != nullptr;
  }

  Outline outline{};
  std::map<std::string, int> blobs;
  std::vector<ValueId> values;     // for each blob, the last of its name
  std::vector<const Node*> nodes;  // for each layer
  int blobs_kept = 0;
};

Engine::Engine(const std::string& prototxt, bool is_text, const EngineOptions& options)
    : state_(std::make_unique<State>(is_text ? parsed(prototxt) : read_net(prototxt),
                                     net_options(options))) {
  // The number of rows in use is part of such a blob's shape, which a program may ask for first.
  for (const ValueId id : state_->values) {
    if (state_->net.graph().padding_of(id) != nullptr) state_->net.keep({id});
  }
}

Engine::~Engine() = default;

const Outline& Engine::outline() const { return state_->outline; }

void Engine::load_weights(const std::string& path) {
  caffe::load_weights(state_->net.graph(), state_->net.device(), {path}, MissingWeights::kWarn);
}

void Engine::share_weights_of(const Engine& owner) {
  const State& theirs = *owner.state_;
  if (!state_->net.device().shares_memory_with(theirs.net.device()))
    fail("only nets on the same device can share their weights");
  state_->weights_runtimes.insert(state_->weights_runtimes.end(), theirs.weights_runtimes.begin(),
                                  theirs.weights_runtimes.end());
  share_values(state_->net.graph(), theirs.net.graph());
  state_->net.parameters_moved();
}

void Engine::read_parameter(int layer, int index, float* values) const {
  ops::copy_to_host(state_->net.device(), state_->nodes[layer]->params[index]->values(), values);
}

void Engine::write_parameter(int layer, int index, const float* values) {
  ops::copy_from_host(state_->net.device(), values,
                      state_->nodes[layer]->params[index]->mutable_values());
}

void Engine::set_input(int blob, const std::vector<int>& shape, const float* values) {
  Executor& net = state_->net;
  const ValueId id = net.find_input(state_->outline.blobs[blob]).value();
  net.reshape_value(id, Shape(std::vector<Index>(shape.begin(), shape.end())));
  if (values != nullptr) ops::copy_from_host(net.device(), values, net.blob(id));
}

void Engine::set_batch_size(int layer, int size) {
  const Node& node = *state_->nodes[layer];
  node.spec.location().with_context([&] { node.layer->as<Feedable>()->set_batch_size(size); });
}

void Engine::feed(int layer, const float* data, const float* labels, int samples) {
  const Node& node = *state_->nodes[layer];
  node.spec.location().with_context([&] {
    if (data == nullptr || labels == nullptr) fail("it needs both samples and labels");
    const Shape batch = state_->net.shape(node.tops[0]);
    node.layer->as<Feedable>()->feed({batch.with(0, samples), data}, {{samples}, labels});
  });
}

void Engine::reshape() { state_->net.reshape(); }

float Engine::forward() { return static_cast<float>(state_->forward(Executor::NonFinite::kAllow)); }

void Engine::read_shape(int blob, std::vector<int>& shape) const {
  const ValueId id = state_->values[blob];
  const auto take = [&](const Shape& from) {
    shape.assign(from.sizes().begin(), from.sizes().end());
  };
  take(state_->has_unused_rows(id) ? state_->net.read_blob(id).shape : state_->net.shape(id));
}

void Engine::read_blob(int blob, float* values) {
  const Executor& net = state_->net;
  const ValueId id = state_->values[blob];
  state_->keep(id);
  if (state_->has_unused_rows(id)) {
    std::ranges::copy(net.read_blob(id).values, values);
  } else if (net.has_results()) {
    ops::copy_to_host(net.device(), net.blob(id), values);
  }
}

std::string Engine::upgrade(const std::string& prototxt) { return parsed(prototxt).serialize(); }

bool Engine::query_gpu(int id) {
  if (!usable_gpu(id) || id >= count_gpus()) return false;
  for (const std::string& line : describe_gpu(id)) LOG(INFO) << line;
  return true;
}

}  // namespace caffe::doppio
