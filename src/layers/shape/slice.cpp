#include "layers/implement.hpp"
#include "ops/box.hpp"

namespace caffe {

/// Cuts the bottom along `axis`, before each `slice_point` or into equal parts.
class SliceLayer final : public Layer, public OnnxExportable {
 public:
  explicit SliceLayer(const LayerSetup& setup)
      : SliceLayer(setup.block("slice_param"), std::ssize(setup.spec.tops)) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const int axis = axis_.in(x);
    if (points_.empty()) {
      if (x[axis] % parts_ != 0)
        fail("axis ", axis, " of ", x, " does not divide into ", parts_, " equal parts");
      return {static_cast<std::size_t>(parts_), x.with(axis, x[axis] / parts_)};
    }
    std::vector<Shape> shapes;
    for (Index i = 0, start = 0; i < parts_; ++i) {
      const Index end = i + 1 < parts_ ? points_[i] : x[axis];
      if (end <= start)
        fail("the slice_point values ", join(points_, ", "), " must rise from above 0 to below ",
             x[axis]);
      shapes.push_back(x.with(axis, end - start));
      start = end;
    }
    return shapes;
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    ops::for_parts(call.tops, x, axis_.in(x.shape), [&](const Tensor& y, const ops::Corner& part) {
      call.device.run(ops::copy_box(y.shape, part, {y}));
    });
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    ops::for_parts(call.top_gradients, dx, axis_.in(dx.shape),
                   [&](const Tensor& dy, const ops::Corner& part) {
                     call.device.run(ops::copy_box(dy.shape, {dy}, part));
                   });
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Index axis = axis_.in(onnx.shapes[0]);
    if (points_.empty()) return onnx.apply("Split", onnx.bottoms, {{"axis", axis}}, onnx.tops);
    Names tops;
    for (Index i = 0; i < parts_; ++i)
      tops.push_back(onnx.slice(onnx.bottoms[0], axis, i > 0 ? points_[i - 1] : 0,
                                i + 1 < parts_ ? points_[i] : INT64_MAX));
    return tops;
  }

 private:
  SliceLayer(const Settings& settings, Index parts)
      : Layer({.tops = {1, Arity::kAny}}),
        axis_(settings, settings.has("slice_dim") ? "slice_dim" : "axis"),
        points_(settings.integers("slice_point")),
        parts_(parts) {
    if (settings.has("slice_dim") && settings.has("axis"))
      settings.location("slice_dim").fail("give axis or slice_dim, but not both");
    if (!points_.empty() && std::ssize(points_) != parts - 1)
      settings.location("slice_point")
          .fail(parts, " tops need ", parts - 1, " slice_point values, not ", points_.size());
  }

  AxisSetting axis_;
  std::vector<Index> points_;
  Index parts_;
};

template LayerPointer create<SliceLayer>(const LayerSetup&);

}  // namespace caffe
