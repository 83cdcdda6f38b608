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

  // The mapping may depend on the sizes, so a tile takes its part of the whole image's.
  ops::Stretch stretch_for(const Call& call, const Shape& x, const Shape& y, int axis) const {
    const ops::Stretch own = stretch(x, y, axis);
    if (call.tile == nullptr) return own;
    const TileSpan from = call.tile->bottom[axis - 2];
    const TileSpan to = call.tile->top[axis - 2];
    ops::Stretch part = stretch(x.with(axis, from.whole), y.with(axis, to.whole), axis);
    part.absent_sources = from.start;
    part.absent_outputs = to.start;
    part.held = own.length;
    return part;
  }

  void resize(const Call& call, bool transposed, const Tensor& from, const Tensor& to) const {
    const Shape& x = (transposed ? to : from).shape;
    const Shape& y = (transposed ? from : to).shape;
    call.device.run(ops::Interpolate{.rows = stretch_for(call, x, y, 2),
                                     .columns = stretch_for(call, x, y, 3),
                                     .transposed = transposed,
                                     .from_view = from.images(),
                                     .to_view = to.images(),
                                     .from = from.data(),
                                     .to = to.data()});
  }
};

}  // namespace caffe
