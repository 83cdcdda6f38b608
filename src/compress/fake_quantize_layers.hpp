// The layer and the parametrization that quantization adds to a graph. Both use the
// straight-through estimator: the gradient flows as if nothing had been rounded.
#pragma once

#include "compress/fake_quantizer.hpp"
#include "graph/parameter.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// The base of both, which puts the range observer's state into snapshots.
class WithFakeQuantizer : public Stateful {
 public:
  explicit WithFakeQuantizer(FakeQuantizerPointer with) : quantizer(std::move(with)) {}

  std::optional<Array> state_before(Device& /*device*/, Index pass) const override {
    return quantizer->state_before(pass);
  }
  void restore_state(Device& /*device*/, const Array& state) override {
    quantizer->restore_state(state);
  }

  const FakeQuantizerPointer quantizer;
};

/// Fake-quantizes an activation.
class FakeQuantizeLayer final : public ElementwiseLayer,
                                public WithFakeQuantizer,
                                public OnnxExportable {
 public:
  explicit FakeQuantizeLayer(FakeQuantizerPointer with) : WithFakeQuantizer(std::move(with)) {}

  void forward(const Call& call) override {
    quantizer->fake_quantize(call, call.bottoms[0], call.tops[0]);
  }
  bool has_identity_gradient(std::size_t /*bottom*/) const override { return true; }
  Names to_onnx(OnnxBuilder& onnx) const override {
    return {quantizer->to_onnx(onnx, onnx.bottoms[0])};
  }
};

/// Fake-quantizes a linear layer's weights or bias.
class FakeQuantizedParameter final : public Parametrization, public WithFakeQuantizer {
 public:
  using WithFakeQuantizer::WithFakeQuantizer;

  /// A bias stays a float, which runtimes quantize to the scale of their accumulators.
  void to_onnx(OnnxBuilder& onnx, std::size_t index) const override {
    if (index == 0) {
      onnx.weights = quantizer->to_onnx(onnx, onnx.params[0]);
    } else {
      onnx.params[index] = quantizer->stored_qparams().fake_quantized(onnx.params[index]);
    }
  }

 private:
  void derive(const Call& call, const Tensor& parameter, const Tensor& result) override {
    quantizer->fake_quantize(call, parameter, result);
  }
  bool is_pure() const override { return quantizer->is_pure(); }
};

}  // namespace caffe
