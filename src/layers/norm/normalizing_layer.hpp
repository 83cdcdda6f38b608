#pragma once

#include "layers/implement.hpp"
#include "ops/batch_norm.hpp"

namespace caffe {

/// The work of BatchNorm and BN: y = gamma (x - mean) / sqrt(variance + eps) + beta for each
/// channel, with the batch's own statistics or the running ones. It can absorb a Scale, then a
/// ReLU, then the addition of a second bottom.
class NormalizingLayer : public Layer {
 public:
  static constexpr std::size_t kNone = SIZE_MAX;

  /// Where each parameter is among the layer's, if it has it.
  struct Blobs {
    std::size_t mean, variance, weight, gamma, beta;
  };
  struct Form {
    Blobs blobs;
    bool affine;  ///< without its own gamma and beta, it keeps sums, and those are a Scale's
    bool uses_batch;
    bool unbiased;  ///< the running variance
    float eps, decay;
    bool synchronized;  ///< the batch is that of all ranks together
  };

  NormalizingLayer(const Form& form, Arity tops)
      : Layer({.tops = tops, .in_place = true}),
        form_(form),
        stage_(form.affine ? Stage::kScaled : Stage::kNormalized) {}

  /// Tops 1 and 2 are the batch's mean and variance.
  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<TensorType> saved(Shapes bottoms) const override {
    std::vector<TensorType> types{{Shape{kRows, channels(bottoms)}}};
    if (needs_other_ranks())
      types.push_back({.shape = {2 * channels(bottoms) + 1}, .element = Element::kFloat64});
    return types;
  }

  void forward(const Call& call) override;
  void backward(const Call& call) override;
  bool has_state() const override { return form_.uses_batch && form_.blobs.mean != kNone; }
  void update_state(const Call& call) override;

  bool is_channel_affine() const override { return !form_.uses_batch; }
  ops::ChannelAffine channel_affine(const Call& call) const override;
  LayoutUse layout_use(Shapes /*bottoms*/) const override {
    return LayoutUse::kPrefersChannelsLast;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true, .top_gradients = 1};
  }
  bool has_identity_gradient(std::size_t bottom) const override { return bottom == 1; }
  bool cancels_channel_bias() const override { return form_.uses_batch; }
  bool needs_other_ranks() const override { return form_.uses_batch && form_.synchronized; }
  LayerPointer absorb(const Epilogue& next) const override;

 protected:
  const Form& form() const { return form_; }
  static Index channels(Shapes bottoms) { return view({bottoms[0]}).size; }
  /// `blobs` are the layer's, with true averages.
  Names normalization_to_onnx(OnnxBuilder& onnx, const std::vector<Array>& blobs) const;

 private:
  enum class Stage { kNormalized, kScaled, kActivated, kSummed };
  enum Row { kCenter, kVariance, kInverseDeviation, kScale, kBetaGradient, kGammaGradient, kRows };

  static AxisView view(const TensorType& x) {
    return x.shape.rank() > 1 ? x.around(1) : AxisView{x.count(), 1, 1};
  }
  static float* row(const Call& call, Row which) {
    return call.saved[0].data() + which * call.saved[0].shape[1];
  }
  ops::Affine affine(const Call& call) const {
    return {row(call, kCenter), row(call, kScale), data_or_null(call.params, form_.blobs.beta)};
  }
  Collective* ranks(const Call& call) const { return needs_other_ranks() ? call.ranks : nullptr; }

  Form form_;
  Stage stage_;
  float slope_ = 1;
};

}  // namespace caffe
