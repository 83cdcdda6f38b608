#include "compress/quantize_pass.hpp"

#include <algorithm>

#include "compress/fake_quantize_layers.hpp"
#include "compress/quantization_points.hpp"

namespace caffe {
namespace {

bool is_fixed_point(const Settings& block) {
  const std::string precision = block.text("precision");
  if (precision.ends_with("DYNAMIC_FIXED_POINT")) return true;
  if (!precision.ends_with("_FLOAT"))
    block.location("precision").fail("precision ", precision, " is not supported");
  return false;
}

// A parameter whose quantizer is null is used as it is.
void parametrize(Node& node, const std::vector<FakeQuantizerPointer>& quantizers) {
  for (std::size_t i = 0; i < quantizers.size(); ++i) {
    if (quantizers[i])
      node.parametrizations[i] = std::make_shared<FakeQuantizedParameter>(quantizers[i]);
  }
}

class Quantizer {
 public:
  Quantizer(Graph& graph, const NetDescription& net, Device& device, Random random)
      : graph_(graph),
        settings_(*net.quantization),
        device_(device),
        random_(random),
        stored_(uses_stored_qparams(net)),
        ignored_(settings_.texts("ignored_layer_names")),
        points_(quantization_points(graph, ignored_)) {}

  void run() {
    for (Node& node : graph_.nodes) {
      if (std::ranges::count(ignored_, node.spec.name) > 0) continue;
      if (!stored_) {
        observe(node);
      } else if (is_fixed_point(node.spec.settings.block("quantization_param"))) {
        restore(node, node.spec.settings.block("quantization_param"));
      }
    }
    const auto has_record = [](const Node& node) {
      return node.spec.settings.has("quantization_param");
    };
    if (stored_ && std::ranges::none_of(graph_.nodes, has_record)) {
      settings_.location("update_quantization_param")
          .fail(
              "the net asks for stored quantization parameters, but no layer has a "
              "quantization_param");
    }
    insert_layers(graph_, insertions_);
  }

 private:
  FakeQuantizerPointer with_rounding(FakeQuantizerPointer quantizer, const Node& node) {
    const bool stochastic = settings_.has("rounding_scheme")
                                ? settings_.text("rounding_scheme").ends_with("STOCHASTIC")
                                : node.spec.phase == NetPhase::kTrain;
    if (stochastic) quantizer->round_stochastically(random_.derive(next_stream_++));
    return quantizer;
  }

  // ---- Quantization parameters from range observers

  ops::QuantScheme scheme(const std::string& of) const {
    return {read_bit_width(settings_, "bitwidth_" + of), settings_.flag("apply_offset_" + of),
            settings_.flag("power2_scale_" + of) || settings_.flag("power2_range")};
  }

  FakeQuantizerPointer observing_quantizer(const Node& node, std::string_view what,
                                           const ops::QuantScheme& scheme,
                                           ops::RangeTracking tracking = {},
                                           std::array<const FakeQuantizer*, 2> factors = {}) {
    // At the default of 1, caffe-jacinto runs one pass in float only because it has no range yet.
    const Index start = settings_.integer("quantization_start");
    tracking.float_passes = start > 1 ? static_cast<float>(start) : 0;
    const FakeQuantizer::RangeObserver observer{scheme, tracking,
                                                settings_.at_least("display_quantization", 0),
                                                concat(node.spec.name, ", ", what), factors};
    return with_rounding(std::make_shared<FakeQuantizer>(device_, observer), node);
  }

  void observe(Node& node) {
    std::vector<FakeQuantizerPointer> parameters(node.params.size());
    if (node.is_linear() && settings_.flag("quantize_weights")) {
      parameters[0] = observing_quantizer(node, "weights", scheme("weights"));
      const ops::QuantScheme bias{read_bit_width(settings_, "bitwidth_bias"), false,
                                  scheme("weights").power_of_two, true, false};
      if (parameters.size() > 1) parameters[1] = observing_quantizer(node, "bias", bias);
      parametrize(node, parameters);
    }
    const ops::RangeTracking tracking{true, settings_.within("range_update_factor", 0, 1),
                                      settings_.within("range_expansion_factor", FLT_MIN, FLT_MAX)};
    for (std::size_t i = 0; i < node.tops.size(); ++i) {
      if (!settings_.flag("quantize_activations") || !points_.contains(node.tops[i])) continue;
      std::array<const FakeQuantizer*, 2> factors{};
      if (node.is_linear()) factors = {quantizer_of(node.bottoms[i]), parameters[0].get()};
      insertions_.after[node.tops[i]] = std::make_shared<FakeQuantizeLayer>(
          observing_quantizer(node, "output", scheme("activations"), tracking, factors));
    }
  }

  const FakeQuantizer* quantizer_of(ValueId value) const {
    const Node& producer = graph_.nodes[graph_.values[value].producer];
    if (category_of(producer.spec) == Category::kSplit) return quantizer_of(producer.bottoms[0]);
    const auto found = insertions_.after.find(value);
    if (found == insertions_.after.end()) return nullptr;
    return static_cast<const FakeQuantizeLayer&>(*found->second).quantizer.get();
  }

  // ---- Stored quantization parameters

  std::vector<FakeQuantizerPointer> stored(const Node& node, const Settings& record,
                                           const std::string& field,
                                           const std::vector<Shape>& blobs) {
    const bool is_parameter = field == "qparam_w";
    const std::vector<Settings> entries = record.blocks(field);
    std::vector<FakeQuantizerPointer> quantizers(blobs.size());
    if (!settings_.flag(is_parameter ? "quantize_weights" : "quantize_activations"))
      return quantizers;
    for (std::size_t i = 0; i < min(entries.size(), blobs.size()); ++i) {
      if (auto qparams = TensorQuantization::read(entries[i], blobs[i], !is_parameter || i == 0))
        quantizers[i] =
            with_rounding(std::make_shared<FakeQuantizer>(device_, std::move(*qparams)), node);
    }
    return quantizers;
  }

  void restore(Node& node, const Settings& record) {
    const auto bottoms = stored(node, record, "qparam_in", graph_.shapes(node.bottoms));
    for (std::size_t i = 0; i < bottoms.size(); ++i) {
      if (bottoms[i])
        insertions_.before[{node.index, i}] = std::make_shared<FakeQuantizeLayer>(bottoms[i]);
    }
    const auto tops = stored(node, record, "qparam_out", graph_.shapes(node.tops));
    for (std::size_t i = 0; i < tops.size(); ++i) {
      if (tops[i]) insertions_.after[node.tops[i]] = std::make_shared<FakeQuantizeLayer>(tops[i]);
    }
    if (!node.is_linear()) return;
    parametrize(node, stored(node, record, "qparam_w", node.param_shapes));
  }

  Graph& graph_;
  Settings settings_;
  Device& device_;
  Random random_;
  bool stored_;
  std::vector<std::string> ignored_;
  std::set<ValueId> points_;
  Insertions insertions_{"Quantize"};
  Index next_stream_ = 0;
};

std::vector<LayerQuantization> observed_quantization(const Graph& graph) {
  // A value has the same entry before and after its fake quantization.
  std::map<ValueId, std::optional<TensorQuantization>> of_value;
  for (const Node& node : graph.nodes) {
    if (const auto* layer = node.layer->as<FakeQuantizeLayer>()) {
      of_value[node.tops[0]] = layer->quantizer->qparams();
      if (node.spec.tops == node.spec.bottoms) of_value[node.bottoms[0]] = of_value[node.tops[0]];
    }
  }
  std::vector<LayerQuantization> all;
  for (const Node& node : graph.nodes) {
    if (node.is_inserted) continue;
    LayerQuantization& quantization = all.emplace_back();
    for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
      quantization.bottoms.push_back(of_value[node.bottoms[i]]);
      quantization.quantizes_bottom.push_back(graph.values[node.bottoms[i]].name !=
                                              node.spec.bottoms[i]);
    }
    for (const ValueId top : node.tops) quantization.tops.push_back(of_value[top]);
    if (std::ranges::count(node.parametrizations, nullptr) == std::ssize(node.params)) continue;
    for (const auto& derived : node.parametrizations) {
      const auto* quantized = dynamic_cast<const FakeQuantizedParameter*>(derived.get());
      quantization.params.push_back(quantized != nullptr ? quantized->quantizer->qparams()
                                                         : std::nullopt);
    }
  }
  return all;
}

}  // namespace

bool uses_stored_qparams(const NetDescription& net) {
  return net.quantization && !(net.quantization->flag("update_quantization_param") &&
                               net.quantization->flag("insert_quantization_param"));
}

void require_data(const Graph& graph) {
  for (const Value& value : graph.values) {
    if (value.is_input)
      graph.location.fail("nothing fills the input ", quote(value.name),
                          "; to measure activation ranges, use a net with data layers");
  }
}

void simulate_quantization(Graph& graph, const NetDescription& net, Device& device, Random random) {
  if (net.quantization && is_fixed_point(*net.quantization) &&
      net.quantization->at_least("quantization_start", 0) > 0)
    Quantizer(graph, net, device, random).run();
}

Model with_quantization(const TrainedNet& trained, const std::vector<LayerQuantization>& per_layer,
                        const std::string& settings) {
  Model model = trained.model();
  NetEditor editor = trained.editor();
  editor.set(concat("quantize: true net_quantization_param { update_quantization_param: false ",
                    settings, " }"));
  for (std::size_t i = 0; i < per_layer.size(); ++i) {
    const LayerSpec& layer = trained.description().layers[i];
    editor.clear(layer, "quantization_param");
    if (per_layer[i].is_empty()) continue;
    LayerWeights& stored = model.weights.layers[i];
    editor.set(layer, concat("quantization_param { ", per_layer[i].text(), " }"));
    for (std::size_t p = 0; p < per_layer[i].params.size(); ++p) {
      if (const auto& qparams = per_layer[i].params[p])
        stored.blobs[p] = qparams->fake_quantized(stored.blobs[p]);
    }
  }
  model.prototxt = editor.text();
  return model;
}

Model with_observed_quantization(const TrainedNet& trained, const Graph& tested) {
  std::vector<LayerQuantization> per_layer = observed_quantization(tested);
  per_layer.resize(trained.description().layers.size());
  if (std::ranges::all_of(per_layer, &LayerQuantization::is_empty)) return trained.model();
  if (!uses_stored_qparams(trained.description()) &&
      trained.description().quantization->flag("quantize_activations"))
    require_data(tested);
  return with_quantization(trained, per_layer, "");
}

}  // namespace caffe
