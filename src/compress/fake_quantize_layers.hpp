// What quantization adds to a graph. Gradients pass straight through both.
#pragma once

#include "compress/fake_quantizer.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// y = x, snapped.
class FakeQuantizeLayer final : public ElementwiseLayer {
 public:
  explicit FakeQuantizeLayer(FakeQuantizerPointer with) : quantizer(std::move(with)) {}

  void forward(const Call& call) override {
    quantizer->fake_quantize(call, call.bottoms[0], call.tops[0]);
  }
  bool has_identity_gradient(std::size_t /*bottom*/) const override { return true; }

  std::optional<Array> carried_into(Device& /*device*/, Index pass) const override {
    return quantizer->carried_into(pass);
  }
  void carry_in(Device& /*device*/, const Array& state) override { quantizer->carry_in(state); }
  Names to_onnx(OnnxBuilder& onnx) const override {
    return {quantizer->to_onnx(onnx, onnx.bottoms[0])};
  }

  const FakeQuantizerPointer quantizer;
};

/// A linear layer that computes with snapped copies of its parameters. Those themselves stay
/// floats, and take the gradients.
class WithSnappedParameters final : public Layer {
 public:
  /// A parameter whose snapper is null is used as it is.
  WithSnappedParameters(LayerPointer inner, std::vector<FakeQuantizerPointer> for_parameters)
      : Layer(inner->traits()),
        quantizers(std::move(for_parameters)),
        inner_(std::move(inner)),
        copies_(quantizers.size()) {}

  void forward(const Call& call) override { inner_->forward(fake_quantize(call)); }
  void forward_then(const Call& call, const ops::ChannelAffine& affine) override {
    inner_->forward_then(fake_quantize(call), affine);
  }
  void backward(const Call& call) override { inner_->backward(on_copies(call)); }

  /// Only the count of passes matters, which is the same for all.
  std::optional<Array> carried_into(Device& device, Index pass) const override;
  void carry_in(Device& device, const Array& state) override;
  Names to_onnx(OnnxBuilder& onnx) const override;

  std::vector<Shape> infer(Shapes bottoms) const override { return inner_->infer(bottoms); }
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    return inner_->parameters(bottoms);
  }
  std::vector<TensorType> saved(Shapes bottoms) const override { return inner_->saved(bottoms); }
  double multiply_adds(Shapes bottoms) const override { return inner_->multiply_adds(bottoms); }
  LayoutUse layout_use(Shapes bottoms) const override { return inner_->layout_use(bottoms); }
  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return inner_->backward_reads(learned);
  }
  bool can_finish_with_affine(Shapes bottoms) const override {
    return inner_->can_finish_with_affine(bottoms);
  }

  const std::vector<FakeQuantizerPointer> quantizers;

 private:
  Call fake_quantize(const Call& call);
  Call on_copies(Call call);

  LayerPointer inner_;
  std::vector<OwnedTensor> copies_;
  std::vector<Tensor> in_use_;
};

}  // namespace caffe
