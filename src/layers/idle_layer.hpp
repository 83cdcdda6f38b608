#pragma once

#include "layers/layer.hpp"

namespace caffe {

/// Takes the place of a layer that has nothing to compute, because a bottom is empty or because the
/// pass will not reach it. Its tops and its bottoms' gradients are zeros.
class IdleLayer final : public Layer {
 public:
  IdleLayer(LayerPointer original, std::vector<Shape> tops)
      : Layer({.element = original->traits().element}),
        original_(std::move(original)),
        tops_(std::move(tops)) {}

  std::vector<Shape> infer(Shapes /*bottoms*/) const override { return tops_; }

  void forward(const Call& call) override {
    if (call.ranks != nullptr && original_->traits().needs_other_ranks)
      fail("a bottom is empty on this rank, so it cannot take part in the layer's all-reduce");
    clear(call.device, call.tops);
  }
  void backward(const Call& call) override { clear(call.device, call.bottom_gradients); }

  // It holds on to the same tensors as the original, so the steps before it keep their storage.
  Role role(std::size_t bottom) const override { return original_->role(bottom); }
  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return original_->backward_reads(learned);
  }

 private:
  static void clear(Device& device, Tensors tensors) {
    for (const Tensor& tensor : tensors) {
      if (tensor && tensor.count() > 0) device.zero(tensor.address, tensor.bytes());
    }
  }

  LayerPointer original_;
  std::vector<Shape> tops_;
};

}  // namespace caffe
