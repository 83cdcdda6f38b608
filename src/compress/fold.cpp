#include "compress/fold.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "compress/quantize_pass.hpp"

namespace caffe {
namespace {

class LayerFolder {
 public:
  explicit LayerFolder(const TrainedNet& trained)
      : float_net_(trained.with_same_weights(trained.without_quantization(), trained.context())),
        graph_(float_net_->graph()),
        editor_(trained.editor()),
        model_(trained.model()),
        readers_(graph_.values.size()) {
    for (const Node& node : graph_.nodes) {
      for (const ValueId bottom : node.bottoms) readers_[bottom].push_back(node.index);
      for (const ParameterPointer& parameter : node.params) ++users_[parameter.get()];
    }
  }

  // Each sweep moves away from the linear layers, so that whole chains are folded.
  Model run() && {
    for (const Node& node : graph_.nodes) attempt(node, &LayerFolder::fold_into_producer);
    std::for_each(graph_.nodes.rbegin(), graph_.nodes.rend(),
                  [&](const Node& node) { attempt(node, &LayerFolder::fold_into_reader); });

    std::vector<LayerWeights> layers;
    for (std::size_t i = 0; i < model_.weights.layers.size(); ++i) {
      if (!folded_.contains(i)) layers.push_back(std::move(model_.weights.layers[i]));
    }
    for (const auto& [index, reasons] : kept_)
      LOG(INFO) << "Keeping " << quote(graph_.nodes[index].spec.name) << ": "
                << join(reasons, "; ");
    LOG(INFO) << "Folded " << folded_.size() << " of " << folded_.size() + kept_.size()
              << " BatchNorm, Scale and Bias layers.";
    return {editor_.text(), {model_.weights.name, std::move(layers), model_.weights.mean_image}};
  }

 private:
  using Direction = void (LayerFolder::*)(const Node&, const ChannelMap&);

  void attempt(const Node& node, Direction fold) {
    const auto* foldable = node.layer->as<Foldable>();
    if (foldable == nullptr || folded_.contains(node.index)) return;
    try {
      if (graph_.values[node.tops[0]].loss_weight != 0) fail("its top is a loss");
      (this->*fold)(node, foldable->channel_map(graph_.shapes(node.bottoms),
                                                model_.weights.layers[node.index].blobs));
      editor_.remove(node.spec);
      folded_.insert(node.index);
      kept_.erase(node.index);
    } catch (const Error& reason) {
      std::vector<std::string>& reasons = kept_[node.index];
      if (std::ranges::count(reasons, reason.what()) == 0) reasons.emplace_back(reason.what());
    }
  }

  void require_single_use(ValueId id) const {
    const Value& value = graph_.values[id];
    if (readers_[id].size() != 1 || value.loss_weight != 0)
      fail(quote(value.name), readers_[id].empty() ? " is an output" : " has other uses");
  }

  // Folding removes one of the layer's two blobs or, in place, an intermediate value of the blob.
  // No other phase or stage may depend on that.
  void require_safe_for_other_variants(const Node& node, const Node& target, ValueId lost) const {
    if (!editor_.have_same_rules(node.spec, target.spec))
      fail(quote(target.spec.name), " belongs to other phases or stages");
    const std::string& name = graph_.values[lost].name;
    const int own = node.spec.position;
    const int its = target.spec.position;
    const bool in_place = graph_.values[node.bottoms[0]].name == graph_.values[node.tops[0]].name;
    if (in_place ? editor_.is_read_elsewhere(name, min(own, its), its < own ? own : INT_MAX)
                 : editor_.is_read_elsewhere(name))
      fail("another phase or stage reads ", quote(name));
  }

  LinearShape require_linear(const Node& node, const ChannelMap& map) const {
    const std::string name = quote(node.spec.name);
    if (!node.is_linear()) fail(name, " is not a convolution or an inner product");
    const auto shared = [&](const ParameterPointer& p) { return users_.at(p.get()) > 1; };
    if (node.tops.size() > 1 || std::ranges::any_of(node.params, shared))
      fail("the weights of ", name, " are used twice");
    LinearShape shape = graph_.linear_shape(node);
    if (map.axis.value_or(shape.axis) != shape.axis) fail(name, " has another axis of channels");
    return shape;
  }

  std::vector<double> bias_of(const Node& node, const LinearShape& shape) const {
    const std::vector<Array>& blobs = model_.weights.layers[node.index].blobs;
    std::vector<double> bias(shape.outputs);
    if (blobs.size() > 1) std::ranges::copy(blobs[1].values, bias.begin());
    return bias;
  }

  void set_bias(const Node& node, const LinearShape& shape, const std::vector<double>& bias) {
    std::vector<Array>& blobs = model_.weights.layers[node.index].blobs;
    if (blobs.size() == 1 && std::ranges::all_of(bias, std::logical_not())) return;
    blobs.resize(2);
    blobs[1] = {{shape.outputs}, {bias.begin(), bias.end()}};
    editor_.set(node.spec, shape.bias_field);
  }

  void fold_into_producer(const Node& node, const ChannelMap& map) {
    const ValueId between = node.bottoms[0];
    Node& producer = graph_.nodes[graph_.values[between].producer];
    const LinearShape shape = require_linear(producer, map);
    require_single_use(between);
    require_safe_for_other_variants(node, producer, between);

    LayerWeights& stored = model_.weights.layers[producer.index];
    for (Index i = 0; i < shape.weights.count(); ++i) {
      float& weight = stored.blobs[0].values[i];
      weight = static_cast<float>(weight * map.scale(shape.ends(i).output));
    }
    std::vector<double> bias = bias_of(producer, shape);
    for (Index c = 0; c < shape.outputs; ++c) bias[c] = bias[c] * map.scale(c) + map.shift(c);
    set_bias(producer, shape, bias);

    Value& result = graph_.values[node.tops[0]];
    editor_.rename_top(producer.spec, graph_.values[between].name, result.name);
    stored.tops = {result.name};
    producer.tops = node.tops;
    result.producer = producer.index;
  }

  void fold_into_reader(const Node& node, const ChannelMap& map) {
    const ValueId between = node.tops[0];
    require_single_use(between);
    Node& reader = graph_.nodes[readers_[between][0]];
    const LinearShape shape = require_linear(reader, map);
    require_safe_for_other_variants(node, reader, between);
    if (shape.reads_padding && !std::ranges::all_of(map.shifts, std::logical_not()))
      fail(quote(reader.spec.name),
           " pads its input with zeros, and a folded shift would be applied to that padding too");
    const std::string& source = graph_.values[node.bottoms[0]].name;
    for (int i = node.index + 1; i < reader.index; ++i) {
      if (!folded_.contains(i) && std::ranges::count(model_.weights.layers[i].tops, source) > 0)
        fail(quote(graph_.nodes[i].spec.name), " overwrites its bottom");
    }

    LayerWeights& stored = model_.weights.layers[reader.index];
    std::vector<double> bias = bias_of(reader, shape);
    for (Index i = 0; i < shape.weights.count(); ++i) {
      float& weight = stored.blobs[0].values[i];
      const auto [input, output] = shape.ends(i);
      bias[output] += weight * map.shift(input);
      weight = static_cast<float>(weight * map.scale(input));
    }
    set_bias(reader, shape, bias);

    editor_.rename_bottom(reader.spec, graph_.values[between].name, source);
    stored.bottoms = {source};
    reader.bottoms = node.bottoms;
    std::ranges::replace(readers_[node.bottoms[0]], node.index, reader.index);
  }

  std::unique_ptr<Executor> float_net_;
  Graph graph_;  // rewired as layers are folded
  NetEditor editor_;
  Model model_;  // layer i is node i, until the end
  std::vector<std::vector<int>> readers_;
  std::map<const Parameter*, int> users_;
  std::set<std::size_t> folded_;
  std::map<int, std::vector<std::string>> kept_;
};

}  // namespace

Model fold_layers(const TrainedNet& trained) {
  Model folded = LayerFolder(trained).run();
  if (uses_stored_qparams(trained.description()) && folded.prototxt != trained.editor().text())
    trained.description().location.fail(
        "its stored quantization parameters would not fit the folded layers; fold the float net, "
        "and then quantize");
  return folded;
}

}  // namespace caffe
