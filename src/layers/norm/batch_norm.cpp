#include "ops/batch_norm.hpp"

#include "layers/implement.hpp"
#include "layers/norm/batch_norm_dialects.hpp"

namespace caffe {

/// y = gamma (x - mean) / sqrt(variance + eps) + beta for each channel, with the batch's own
/// statistics in training and the running ones otherwise. It can absorb a Scale, then a ReLU, then
/// the addition of a second bottom.
class BatchNormLayer final : public Layer {
 public:
  explicit BatchNormLayer(const LayerSetup& setup) : Layer({.in_place = true}) {
    const Settings settings = setup.block("batch_norm_param");
    decay_ = settings.number("moving_average_fraction");
    if (decay_ < 0 || decay_ > 1) {
      settings.place("moving_average_fraction")
          .fail("moving_average_fraction is ", decay_, "; it must be from 0 to 1");
    }
    eps_ = settings.number("eps");
    if (eps_ < 0) settings.place("eps").fail("eps is ", eps_, "; it cannot be negative");
    uses_batch_ = settings.has("use_global_stats") ? !settings.flag("use_global_stats")
                                                   : setup.spec.phase == NetPhase::kTrain;
    // Only caffe-jacinto 0.15, whose layer always has gamma and beta, allows a fourth block.
    affine_ = settings.flag("scale_bias") || settings.has("scale_filler") ||
              settings.has("bias_filler") || setup.spec.settings.blocks("param").size() > 3;
    gamma_filler_ = Filler::read(settings, "scale_filler", 1);
    beta_filler_ = Filler::read(settings, "bias_filler");
    affine_blocks_ = batch_norm::affine_blocks(setup.spec.settings);
    stage_ = affine_ ? Stage::kScaled : Stage::kNormalized;
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (bottoms[0].rank() == 0) fail("BatchNorm cannot normalize a scalar");
    return {bottoms[0]};
  }

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    using Kind = ParameterSpec::Kind;
    const Shape channels{view({bottoms[0]}).size};
    std::vector<ParameterSpec> specs{{channels, Filler(), Kind::kStatistic},
                                     {channels, Filler(), Kind::kStatistic},
                                     {{1}, Filler(), Kind::kStatistic}};
    if (!affine_) return specs;
    if (affine_blocks_[0] == 0) {  // the statistics' blocks follow those of gamma and beta
      for (int i = 0; i < 3; ++i) specs[i].block = 2 + i;
    }
    specs.push_back({channels, gamma_filler_, Kind::kOther, affine_blocks_[0]});
    specs.push_back({channels, beta_filler_, Kind::kOther, affine_blocks_[1]});
    return specs;
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{Shape{kRows, view({bottoms[0]}).size}}};
  }

  void forward(const Call& call) override { call.device.run(channel_affine(call)); }

  bool is_channel_affine() const override { return !uses_batch_; }
  ops::ChannelAffine channel_affine(const Call& call) const override {
    const Tensor& x = call.bottoms[0];
    const float* mean = call.params[batch_norm::kMean].data();
    const float* variance = call.params[batch_norm::kVariance].data();
    const float* weight = affine_ ? nullptr : call.params[batch_norm::kWeight].data();
    if (uses_batch_) {
      call.device.run(
          ops::ChannelMoments{view(x), x.data(), row(call, kCenter), row(call, kVariance)});
      mean = row(call, kCenter);
      variance = row(call, kVariance);
      weight = nullptr;
    }
    call.device.run(ops::NormalizingFactors{{view(x).size},
                                            mean,
                                            variance,
                                            weight,
                                            data_or_null(call.params, batch_norm::kGamma),
                                            eps_,
                                            row(call, kCenter),
                                            row(call, kInverseDeviation),
                                            row(call, kScale)});
    return {view(x),      x.data(),
            affine(call), call.tops[0].data(),
            slope_,       data_or_null(call.bottoms, 1)};
  }

  bool has_state() const override { return uses_batch_; }

  void update_state(const Call& call) override {
    const AxisView v = view(call.bottoms[0]);
    const auto values = static_cast<float>(v.positions());
    const ops::RunningStatistics running{!affine_,
                                         decay_,
                                         call.params[batch_norm::kMean].data(),
                                         call.params[batch_norm::kVariance].data(),
                                         call.params[batch_norm::kWeight].data(),
                                         call.fault.record};
    call.device.run(ops::UpdateStatistics{{v.size},
                                          running,
                                          row(call, kCenter),
                                          row(call, kVariance),
                                          values > 1 ? values / (values - 1) : 1});
    call.device.run(ops::UpdateStatisticsWeight{running});
  }

  void backward(const Call& call) override {
    const AxisView v = view(call.bottoms[0]);
    const ops::NormalizedGradient gradient{call.bottoms[0].data(), call.top_gradients[0].data(),
                                           affine(call), slope_, row(call, kInverseDeviation)};
    float* dbeta = row(call, kBetaGradient);
    float* dgamma = row(call, kGammaGradient);
    call.device.run(ops::NormalizedGradientSums{v, gradient, dbeta, dgamma});
    call.device.run(
        ops::BatchNormParameterGradients{{v.size},
                                         dbeta,
                                         dgamma,
                                         data_or_null(call.param_gradients, batch_norm::kBeta),
                                         data_or_null(call.param_gradients, batch_norm::kGamma)});
    if (float* dx = call.bottom_gradients[0].data()) {
      const float share = uses_batch_ ? 1 / static_cast<float>(v.positions()) : 0;
      call.device.run(ops::BatchNormBackward{v, gradient, dbeta, dgamma, share, dx});
    }
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }
  bool passes_gradient(std::size_t bottom) const override { return bottom == 1; }
  bool cancels_channel_bias() const override { return uses_batch_; }

  LayerPointer absorb(const Epilogue& next) const override {
    Stage stage = Stage::kSummed;
    if (next.kind == Epilogue::Kind::kChannelScale) stage = Stage::kScaled;
    if (next.kind == Epilogue::Kind::kRelu) stage = Stage::kActivated;
    if (stage <= stage_) return nullptr;
    const auto fused = std::make_shared<BatchNormLayer>(*this);
    fused->stage_ = stage;
    if (stage == Stage::kActivated) fused->slope_ = next.slope;
    return fused;
  }

  void from_stored(LayerWeights& weights) const override {
    batch_norm::from_stored(weights, affine_);
  }
  void to_stored(LayerWeights& weights) const override { batch_norm::to_stored(weights); }

  Names express(Expression& onnx) const override {
    const Shape& shape = onnx.shapes[0];
    if (shape.rank() < 2) fail("ONNX's BatchNormalization needs an axis of channels");
    const std::vector<Array> blobs = batch_norm::as_averages(onnx.params);
    const Name gamma = onnx.floats(blobs[batch_norm::kGamma]);
    const Name beta = onnx.floats(blobs[batch_norm::kBeta]);
    const Name& x = onnx.bottoms[0];
    Name mean = onnx.floats(blobs[batch_norm::kMean]);
    Name variance = onnx.floats(blobs[batch_norm::kVariance]);
    if (uses_batch_) {
      std::vector<Index> axes = counting(1, shape.rank());
      axes[0] = 0;
      const Name centred = onnx("Sub", {x, onnx("ReduceMean", {x}, {{"axes", axes}})});
      mean = onnx("ReduceMean", {x}, {{"axes", axes}, {"keepdims", 0}});
      variance =
          onnx("ReduceMean", {onnx("Mul", {centred, centred})}, {{"axes", axes}, {"keepdims", 0}});
    }
    return {onnx("BatchNormalization", {x, gamma, beta, mean, variance}, {{"epsilon", eps_}})};
  }

 private:
  enum class Stage { kNormalized, kScaled, kActivated, kSummed };
  enum Row { kCenter, kVariance, kInverseDeviation, kScale, kBetaGradient, kGammaGradient, kRows };

  static AxisView view(const TensorType& x) {
    return x.shape.rank() > 1 ? x.around(1) : AxisView{x.count(), 1, 1};
  }
  static float* row(const Call& call, Row which) {
    return call.saved[0].data() + which * call.saved[0].shape[1];
  }
  static ops::Affine affine(const Call& call) {
    return {row(call, kCenter), row(call, kScale), data_or_null(call.params, batch_norm::kBeta)};
  }

  float decay_, eps_;
  bool uses_batch_, affine_;
  Filler gamma_filler_, beta_filler_;
  std::array<int, 2> affine_blocks_;
  Stage stage_;
  float slope_ = 1;
};

template LayerPointer create<BatchNormLayer>(const LayerSetup&);

}  // namespace caffe
