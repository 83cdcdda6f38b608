#pragma once

#include "layers/implement.hpp"
#include "ops/interpolate.hpp"

namespace caffe {

/// The base of the layers that interpolate bottom 0. A bottom 1 only gives its size.
class ResizingLayer : public Layer {
 public:
  using Layer::Layer;

  void forward(const Call& call) override { resize(call, false, call.bottoms[0], call.tops[0]); }
  void backward(const Call& call) override {
    resize(call, true, call.top_gradients[0], call.bottom_gradients[0]);
  }

  Role role(std::size_t bottom) const override {
    return bottom == 0 ? Role::kData : Role::kShapeOnly;
  }
  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }

 private:
  /// How axis 2 or 3 of the bottom `x` becomes that of the top `y`.
  virtual ops::Stretch stretch(const Shape& x, const Shape& y, int axis) const = 0;

  void resize(const Call& call, bool transposed, const Tensor& from, const Tensor& to) const {
    const Shape& x = (transposed ? to : from).shape;
    const Shape& y = (transposed ? from : to).shape;
    call.device.run(ops::Interpolate{.rows = stretch(x, y, 2),
                                     .columns = stretch(x, y, 3),
                                     .transposed = transposed,
                                     .from_view = from.images(),
                                     .to_view = to.images(),
                                     .from = from.data(),
                                     .to = to.data()});
  }
};

}  // namespace caffe
