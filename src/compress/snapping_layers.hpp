// What quantization adds to a graph. Gradients pass straight through both.
#pragma once

#include "compress/snapper.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// y = x, snapped.
class SnappingLayer final : public ElementwiseLayer {
 public:
  explicit SnappingLayer(SnapperPointer with) : snapper(std::move(with)) {}

  void forward(const Call& call) override { snapper->snap(call, call.bottoms[0], call.tops[0]); }
  bool passes_gradient(std::size_t /*bottom*/) const override { return true; }

  std::optional<Array> carried_into(Device& /*device*/, Index pass) const override {
    return snapper->carried_into(pass);
  }
  void carry_in(Device& /*device*/, const Array& state) override { snapper->carry_in(state); }
  Names express(Expression& onnx) const override {
    return {snapper->express(onnx, onnx.bottoms[0])};
  }

  const SnapperPointer snapper;
};

/// A linear layer that computes with snapped copies of its parameters. Those themselves stay
/// floats, and take the gradients.
class WithSnappedParameters final : public Layer {
 public:
  /// A parameter whose snapper is null is used as it is.
  WithSnappedParameters(LayerPointer inner, std::vector<SnapperPointer> for_parameters)
      : Layer(inner->traits()),
        snappers(std::move(for_parameters)),
        inner_(std::move(inner)),
        copies_(snappers.size()) {}

  void forward(const Call& call) override { inner_->forward(snap(call)); }
  void forward_then(const Call& call, const ops::ChannelAffine& affine) override {
    inner_->forward_then(snap(call), affine);
  }
  void backward(const Call& call) override { inner_->backward(on_copies(call)); }

  /// Only the count of passes matters, which is the same for all.
  std::optional<Array> carried_into(Device& device, Index pass) const override;
  void carry_in(Device& device, const Array& state) override;
  Names express(Expression& onnx) const override;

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

  const std::vector<SnapperPointer> snappers;

 private:
  Call snap(const Call& call);
  Call on_copies(Call call);

  LayerPointer inner_;
  std::vector<OwnedTensor> copies_;
  std::vector<Tensor> in_use_;
};

}  // namespace caffe
