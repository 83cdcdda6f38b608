#pragma once

#include "layers/dialect_export.hpp"
#include "layers/implement.hpp"
#include "layers/recurrent/carried_state.hpp"
#include "ops/recurrence.hpp"

namespace caffe {

/// The base of LSTM and RNN, whose gates sum Wx x + b + Ws z + Wh (cont h). Only the last term
/// needs a loop over time; each of the others, and each weight gradient, is one matrix product.
///
/// Bottoms: x (T x N x ...), cont (T x N; optional), a static z (N x ...; optional), and with
/// `expose_hidden` the first state. Tops: T x N x H, and with `expose_hidden` the last state.
class RecurrentLayer : public Layer, public Stateful, public DialectExportable {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override;
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override;
  std::vector<TensorType> saved(Shapes bottoms) const override;
  double multiply_adds(Shapes bottoms) const override;

  Role role(std::size_t bottom) const override { return bottom == 1 ? Role::kLabels : Role::kData; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true, .labels = true};
  }

  std::optional<Array> state_before(Device& device, Index pass) const override {
    return carried_.before(device, pass);
  }
  void restore_state(Device& device, const Array& state) override {
    carried_.restore(device, state);
  }

  void to_dialect(DialectExport& target) const override {
    if (target.bottoms.size() < 2) target.refuse(target.spec.type + " layer without cont");
  }

 protected:
  RecurrentLayer(const LayerSetup& setup, bool gated);

  /// `h` gets T x N x H values.
  void recur(const Call& call, const Tensor& h);
  void recur_backward(const Call& call, const float* dh) const;
  /// Builds the ONNX operator `op`. `gates` lists our gates in ONNX's order.
  Name recurrence_to_onnx(OnnxBuilder& onnx, const char* op, const std::vector<Index>& gates) const;

  Index units() const { return units_; }
  ParameterSpec weights(const Shape& shape) const {
    return {shape, weight_filler_, ParameterSpec::Kind::kWeights};
  }
  ParameterSpec bias(Index size) const { return {{size}, bias_filler_}; }

 private:
  enum Saved { kGates, kHidden, kCells, kStreamSums, kStateGradient };

  RecurrentLayer(const LayerSpec& spec, const Settings& settings, bool gated, std::size_t exposed);

  Index width() const { return gated_ ? 4 * units_ : units_; }
  ops::Recurrence recurrence(const Call& call) const;
  static void backward_to_static_input(const Call& call, const ops::Recurrence& r);

  bool gated_;
  std::size_t exposed_;  ///< the parts of the state that are bottoms and tops
  bool has_static_;
  std::size_t bias_blob_ = 1, hidden_blob_;
  Index units_;
  Filler weight_filler_, bias_filler_;
  CarriedState carried_;
};

}  // namespace caffe
