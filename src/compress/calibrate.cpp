#include "compress/calibrate.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <iomanip>

#include "compress/histogram.hpp"
#include "compress/quantization_points.hpp"
#include "compress/quantize_pass.hpp"
#include "layers/implement.hpp"
#include "solver/evaluation.hpp"
#include "transform/net_queries.hpp"

namespace caffe {
namespace {

constexpr Index kMaxBatchesCompared = 4;

// An identity layer that hands a host copy of its input to a callback.
class Probe final : public ElementwiseLayer {
 public:
  explicit Probe(std::function<void(Array)> callback) : callback_(std::move(callback)) {}

  void forward(const Call& call) override {
    callback_(read(call.device, call.bottoms[0]));
    copy_values(call.device, call.bottoms[0], call.tops[0]);
  }

 private:
  std::function<void(Array)> callback_;
};

// A net that calls `callback(i, values)` for the i-th graph value that `choose` picks.
class ProbedNet {
 public:
  using Callback = std::function<void(std::size_t, Array)>;

  ProbedNet(const TrainedNet& trained, const NetDescription& description,
            const std::function<std::set<ValueId>(const Graph&)>& choose, const Callback& callback)
      : context_(trained.context()) {
    context_.rewrites.emplace_back([&](Graph& graph, const auto&... /*unused*/) {
      Insertions probes{"Probe"};
      for (const ValueId id : choose(graph)) {
        const std::size_t i = probes.after.size();
        probes.after[id] =
            std::make_shared<Probe>([=](Array values) { callback(i, std::move(values)); });
      }
      insert_layers(graph, probes);
    });
    net_ = trained.with_same_weights(description, context_);
  }

  void run(Index batch) {
    net_->forward(batch);
    net_->collect_loss();
  }

 private:
  NetContext context_;
  std::unique_ptr<Executor> net_;
};

// The L2 norm of the error, divided by the L2 norm of the exact values.
class RelativeError {
 public:
  void add(const Array& exact, const Array& fake_quantized) {
    for (std::size_t i = 0; i < exact.values.size(); ++i) {
      const double value = exact.values[i];
      noise_ += std::pow(fake_quantized.values[i] - value, 2);
      signal_ += value * value;
    }
  }
  std::string text() const { return fixed(100 * std::sqrt(noise_ / max(signal_, 1e-30)), 2) + "%"; }

 private:
  double noise_ = 0, signal_ = 0;
};

// A layer that only `having` has, and whose result a layer of both nets reads.
const LayerSpec* exclusive_preprocessing(const NetDescription& having,
                                         const NetDescription& lacking) {
  const auto is_shared = [&](const LayerSpec& layer) {
    return std::ranges::count(lacking.layers, layer.position, &LayerSpec::position) > 0;
  };
  const auto keeps_distribution = [](const LayerSpec& layer) {
    return category_of(layer) == Category::kDropout || category_of(layer) == Category::kBatchNorm;
  };
  std::map<std::string, const LayerSpec*> own;  // by their tops
  for (const LayerSpec& layer : having.layers) {
    if (is_shared(layer)) {
      for (const std::string& bottom : layer.bottoms) {
        if (own.contains(bottom)) return own[bottom];
      }
    } else if (!is_source(layer) && !keeps_distribution(layer)) {
      for (const std::string& top : layer.tops) own[top] = &layer;
    }
  }
  return nullptr;
}

class Calibrator {
 public:
  Calibrator(const TrainedNet& trained, const Calibration& how)
      : trained_(trained),
        how_(how),
        float_net_(trained.with_same_weights(trained.without_quantization(), trained.context())),
        graph_(float_net_->graph()) {
    if (const auto& settings = trained.description().quantization)
      ignored_ = settings->texts("ignored_layer_names");
    points_ = quantization_points(graph_, ignored_);
    require_data(graph_);
  }

  Quantized run() {
    fit_activations();
    std::vector<LayerQuantization> per_layer;
    per_layer.reserve(graph_.nodes.size());
    for (const Node& node : graph_.nodes) per_layer.push_back(quantization_of(node));
    Model model = with_quantization(trained_, per_layer, settings());
    const TrainedNet quantized(trained_, model);
    return {std::move(model),
            {"Quantization of " + graph_.location.file,
             {Heading{"Errors, relative to the float values"}, error_table(quantized, per_layer),
              Heading{how_.test_batches == kWholeSet
                          ? "Scores on the whole test set"
                          : concat("Scores on ", how_.test_batches, " test batches")},
              score_table(quantized)}}};
  }

 private:
  // The test net, but on the training data: calibrating on test data would inflate the scores.
  NetDescription calibration_net() const {
    NetDescription net = trained_.without_quantization();
    const NetDescription data = trained_.describe(how_.data);
    for (const LayerSpec* extra :
         {exclusive_preprocessing(net, data), exclusive_preprocessing(data, net)}) {
      if (extra == nullptr) continue;
      extra->location().warn(
          "only one phase has this layer, so calibration uses the TEST phase's data");
      return net;
    }
    for (LayerSpec& layer : net.layers) {
      const auto other = std::ranges::find_if(data.layers, [&](const LayerSpec& candidate) {
        return is_source(candidate) && candidate.tops == layer.tops;
      });
      if (!is_source(layer)) continue;
      if (other != data.layers.end()) layer = *other;
      LOG(INFO) << "Calibrating on " << how_.batches << " batches of the "
                << (layer.phase == NetPhase::kTrain ? "TRAIN" : "TEST") << " phase's layer "
                << quote(layer.name);
    }
    return net;
  }

  ProbedNet probe_points(const NetDescription& net, const ProbedNet::Callback& callback) const {
    return {trained_, net, [&](const Graph& /*same*/) { return points_; }, callback};
  }

  void fit_activations() {
    const std::vector<ValueId> ids(points_.begin(), points_.end());
    std::vector<Histogram> histograms(ids.size());
    ProbedNet net = probe_points(calibration_net(), [&](std::size_t i, const Array& blob) {
      if (!all_finite(blob)) fail(quote(graph_.values[ids[i]].name), " is not finite");
      histograms[i].add(blob.values);
    });
    for (Index batch = 0; batch < how_.batches; ++batch) net.run(batch);

    const ops::QuantScheme scheme{.bits = how_.activation_bits, .power_of_two = how_.power_of_two};
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const ops::MinMax range = how_.ranges == Calibration::Ranges::kMse
                                    ? histograms[i].mse_range(scheme)
                                    : histograms[i].central_range(1 - how_.percentile / 100);
      activations_[ids[i]] = {scheme.bits, {scheme.fit(range)}};
    }
  }

  TensorQuantization fit_weights(const Node& node,
                                 const std::optional<TensorQuantization>& input) const {
    const ops::QuantScheme scheme{how_.weight_bits, false, how_.power_of_two, true};
    const LinearShape shape = graph_.linear_shape(node);
    // In a depthwise deconvolution, the inputs' axis is the outputs' too.
    TensorQuantization stored{scheme.bits, {}, shape.inputs_first && shape.weights[1] > 1 ? 1 : 0};
    stored.channels.resize(how_.per_channel ? shape.weights[stored.axis] : 1);
    const AxisView view = stored.view(shape.weights);
    std::vector<ops::MinMax> ranges(view.size);
    const std::vector<float> weights = read(float_net_->device(), node.params[0]->values()).values;
    for (Index i = 0; i < view.count(); ++i) ranges[view.along(i)] += {weights[i], weights[i]};
    // Widens the range of tiny weights, so that the bias fits 32 bits at the accumulator's scale.
    if (input && node.params.size() > 1 && scheme.bits <= 8) {
      const std::vector<float> bias = read(float_net_->device(), node.params[1]->values()).values;
      for (std::size_t c = 0; c < bias.size(); ++c)
        ranges[c % ranges.size()] +=
            {0, std::ldexp(std::abs(bias[c]) * input->channels[0].scale, scheme.bits - 30)};
    }
    std::ranges::transform(ranges, stored.channels.begin(),
                           [&](ops::MinMax r) { return scheme.fit(r); });
    return stored;
  }

  // The bias is added to the accumulator, so its scale is the input's times the weights'.
  std::optional<TensorQuantization> fit_bias(const Node& node,
                                             const LayerQuantization& others) const {
    if (node.bottoms.size() > 1 || !others.bottoms[0]) return std::nullopt;
    const std::vector<ops::QuantParams>& weights = others.params[0]->channels;
    const Array bias = read(float_net_->device(), node.params[1]->values());
    const auto [lowest, highest] = std::ranges::minmax(bias.values);
    TensorQuantization stored{32};
    for (std::size_t c = 0; c < (weights.size() > 1 ? bias.values.size() : 1); ++c) {
      stored.channels.push_back(
          {.scale = others.bottoms[0]->channels[0].scale * weights[c % weights.size()].scale,
           .range = {lowest, highest}});
    }
    return stored;
  }

  LayerQuantization quantization_of(const Node& node) {
    LayerQuantization quantization{.quantizes_bottom = std::vector<bool>(node.bottoms.size())};
    for (const ValueId bottom : node.bottoms) quantization.bottoms.push_back(activations_[bottom]);
    for (const ValueId top : node.tops) quantization.tops.push_back(activations_[top]);
    if (!node.is_linear() || std::ranges::count(ignored_, node.spec.name) > 0) return quantization;
    quantization.params = {fit_weights(node, quantization.bottoms[0])};
    if (node.params.size() > 1) quantization.params.push_back(fit_bias(node, quantization));
    return quantization;
  }

  std::string settings() const {
    return concat(std::boolalpha, "bitwidth_weights: ", how_.weight_bits,
                  " bitwidth_activations: ", how_.activation_bits,
                  " power2_scale_weights: ", how_.power_of_two,
                  " power2_scale_activations: ", how_.power_of_two,
                  " apply_offset_weights: false apply_offset_activations: false",
                  " quantize_weights: true quantize_activations: true quantization_start: 1",
                  " precision: QuantizationParameter_Precision_DYNAMIC_FIXED_POINT",
                  " rounding_scheme: QuantizationParameter_Rounding_NEAREST");
  }

  Table error_table(const TrainedNet& quantized,
                    const std::vector<LayerQuantization>& per_layer) const {
    const std::vector<ValueId> ids(points_.begin(), points_.end());
    std::vector<Array> exact(ids.size());
    std::map<ValueId, RelativeError> own;
    std::map<ValueId, RelativeError> accumulated;
    ProbedNet floats =
        probe_points(trained_.without_quantization(), [&](std::size_t i, Array blob) {
          own[ids[i]].add(blob, activations_.at(ids[i])->fake_quantized(blob));
          exact[i] = std::move(blob);
        });
    ProbedNet integers(
        quantized, quantized.description(), quantized_tops,
        [&](std::size_t i, const Array& blob) { accumulated[ids[i]].add(exact[i], blob); });
    const Index batches = how_.test_batches == kWholeSet ? kMaxBatchesCompared : how_.test_batches;
    for (Index batch = 0; batch < min(batches, kMaxBatchesCompared); ++batch) {
      floats.run(batch);
      integers.run(batch);
    }

    Table table{{"layer", ">weights", ">output min", ">max", ">own error", ">accumulated error"}};
    for (const Node& node : graph_.nodes) {
      const LayerQuantization& layer = per_layer[node.index];
      if (layer.is_empty()) continue;
      std::vector<std::string> cells{node.spec.name, ""};
      if (!layer.params.empty()) {
        const Array weights = read(float_net_->device(), node.params[0]->values());
        RelativeError error;
        error.add(weights, layer.params[0]->fake_quantized(weights));
        cells[1] = error.text();
      }
      if (const auto& top = layer.tops[0]) {
        const ops::MinMax range = top->channels[0].range;
        cells.insert(cells.end(), {concat(std::setprecision(3), range.min + 0),
                                   concat(std::setprecision(3), range.max),
                                   own[node.tops[0]].text(), accumulated[node.tops[0]].text()});
      }
      table.rows.push_back({cells});
    }
    return table;
  }

  static std::set<ValueId> quantized_tops(const Graph& graph) {
    std::set<ValueId> tops;
    for (const Node& node : graph.nodes) {
      if (node.is_inserted) tops.insert(node.tops[0]);
    }
    return tops;
  }

  Table score_table(const TrainedNet& quantized) const {
    const auto before = score(*float_net_, how_.test_batches).figures();
    const auto after = score(quantized.net(), how_.test_batches).figures();
    Table table{{"output", ">float", ">quantized", ">change"}};
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!before[i].is_one()) continue;
      const double change = after[i].values[0] - before[i].values[0];
      table.rows.push_back(
          {{before[i].name, fixed(before[i].values[0], 4), fixed(after[i].values[0], 4),
            (change < 0 ? "" : "+") + fixed(change, 4)}});
    }
    return table;
  }

  const TrainedNet& trained_;
  Calibration how_;
  std::unique_ptr<Executor> float_net_;
  const Graph& graph_;
  std::vector<std::string> ignored_;
  std::set<ValueId> points_;
  std::map<ValueId, std::optional<TensorQuantization>> activations_;
};

}  // namespace

Quantized calibrate(const TrainedNet& trained, const Calibration& how) {
  return Calibrator(trained, how).run();
}

}  // namespace caffe
