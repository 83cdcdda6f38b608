#include "layers/implement.hpp"
#include "ops/interpolate.hpp"

namespace caffe {

/// PSPNet's bilinear resizing, with the corners aligned, after negative pads have cropped the
/// image.
class InterpLayer final : public Layer, public OnnxExportable {
 public:
  explicit InterpLayer(const LayerSetup& setup) : Layer({}) {
    const Settings settings = setup.block("interp_param");
    first_ = -settings.integer("pad_beg");
    cut_ = first_ - settings.integer("pad_end");
    if (first_ < 0 || cut_ < first_)
      settings.location().fail("pad_beg and pad_end cannot be above 0");
    const bool one_factor = settings.has("shrink_factor") != settings.has("zoom_factor");
    if (!one_factor && settings.has("height") && settings.has("width")) {
      size_ = {settings.at_least("height", 1), settings.at_least("width", 1)};
    } else if (one_factor || settings.has("zoom_factor")) {
      shrink_ = settings.at_least("shrink_factor", 1);
      zoom_ = settings.at_least("zoom_factor", 1);
    } else {
      settings.location().fail("it needs zoom_factor, shrink_factor, or height and width");
    }
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    require_images(x);
    if (min(x[2], x[3]) <= cut_) fail("its pads leave nothing of a bottom of shape ", x);
    return {{x[0], x[1], stretch(x, 0).outputs, stretch(x, 1).outputs}};
  }

  void forward(const Call& call) override { resize(call, false, call.bottoms[0], call.tops[0]); }
  void backward(const Call& call) override {
    resize(call, true, call.top_gradients[0], call.bottom_gradients[0]);
  }
  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }

  Names to_onnx(OnnxBuilder& onnx) const override {
    Name x = onnx.bottoms[0];
    for (Index axis = 2; cut_ > 0 && axis < 4; ++axis)
      x = onnx.slice(x, axis, first_, cut_ > first_ ? first_ - cut_ : INT64_MAX);
    const Name one = onnx.integer(1);
    const auto by_factors = [&] {
      return onnx("Add", {onnx("Mul", {onnx("Div", {onnx("Sub", {onnx.sizes(x, 2, 4), one}),
                                                    onnx.integer(shrink_)}),
                                       onnx.integer(zoom_)}),
                          one});
    };
    const Name sizes =
        onnx.join({onnx.sizes(x, 0, 2), size_.empty() ? by_factors() : onnx.list(size_)});
    return {onnx("Resize", {x, "", "", sizes},
                 {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}})};
  }

 private:
  ops::Stretch stretch(const Shape& x, int axis) const {
    const Index length = x[2 + axis] - cut_;
    return {first_, length, size_.empty() ? (length - 1) / shrink_ * zoom_ + 1 : size_[axis]};
  }

  void resize(const Call& call, bool transposed, const Tensor& from, const Tensor& to) const {
    const Shape& x = call.bottoms[0].shape;
    call.device.run(ops::Interpolate{.rows = stretch(x, 0),
                                     .columns = stretch(x, 1),
                                     .transposed = transposed,
                                     .from_view = from.images(),
                                     .to_view = to.images(),
                                     .from = from.data(),
                                     .to = to.data()});
  }

  Index first_, cut_, shrink_ = 1, zoom_ = 1;
  std::vector<Index> size_;
};

template LayerPointer create<InterpLayer>(const LayerSetup&);

}  // namespace caffe
