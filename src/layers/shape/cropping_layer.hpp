#pragma once

#include "layers/implement.hpp"
#include "ops/box.hpp"

namespace caffe {

/// The base of the layers whose top is a box within bottom 0.
class CroppingLayer : public Layer {
 public:
  using Layer::Layer;

  void forward(const Call& call) override {
    const Tensor& y = call.tops[0];
    call.device.run(ops::copy_box(y.shape, corner(call.bottoms[0]), {y}));
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const Tensor& dx = call.bottom_gradients[0];
    call.device.zero(dx.address, dx.bytes());
    call.device.run(ops::copy_box(dy.shape, {dy}, corner(dx)));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }

 private:
  /// Where the box starts.
  virtual ops::Corner corner(const Tensor& x) const = 0;
};

}  // namespace caffe
