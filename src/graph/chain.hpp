#pragma once

#include <array>

#include "layers/layer.hpp"

namespace caffe {

/// Two layers as one, for a net with no gradients: the first does the second's work on each pixel
/// as it writes it. The chain takes the second's parameters and other bottoms after the first's.
class Chain final : public Layer {
 public:
  Chain(LayerPointer first, std::size_t first_parameters, LayerPointer second)
      : Layer({.bottoms = {1, Arity::kAny}, .differentiable = false}),
        first_(std::move(first)),
        second_(std::move(second)),
        first_parameters_(first_parameters) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    return first_->infer(bottoms.first(1));
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return second_->saved(infer(bottoms));
  }
  LayoutUse layout_use(Shapes bottoms) const override {
    return first_->layout_use(bottoms.first(1));
  }

  void forward(const Call& call) override {
    const std::array<Tensor, 2> bottoms{call.tops[0], call.bottoms.back()};
    Call second = call;
    second.bottoms = std::span(bottoms).first(call.bottoms.size());
    second.params = call.params.subspan(first_parameters_);
    Call first = call;
    first.bottoms = call.bottoms.first(1);
    first.params = call.params.first(first_parameters_);
    first_->forward_then(first, second_->channel_affine(second));
  }

 private:
  LayerPointer first_, second_;
  std::size_t first_parameters_;
};

}  // namespace caffe
