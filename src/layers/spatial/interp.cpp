#include "layers/dialect_rewrites.hpp"
#include "layers/spatial/resizing_layer.hpp"

namespace caffe {

/// PSPNet's bilinear resizing, with the corners aligned, after negative pads have cropped the
/// image. With `use_blob_size`, bottom 1 gives the top's size.
class InterpLayer final : public ResizingLayer, public OnnxExportable, public DialectExportable {
 public:
  explicit InterpLayer(const LayerSetup& setup) : ResizingLayer(Traits()) {
    const Settings settings = setup.block("interp_param");
    first_ = -settings.integer("pad_beg");
    cut_ = first_ - settings.integer("pad_end");
    if (first_ < 0 || cut_ < first_)
      settings.location().fail("pad_beg and pad_end cannot be above 0");
    const bool one_factor = settings.has("shrink_factor") != settings.has("zoom_factor");
    if (settings.flag("use_blob_size")) {
      traits_.bottoms = {2, 2};
    } else if (!one_factor && settings.has("height") && settings.has("width")) {
      size_ = {settings.at_least("height", 1), settings.at_least("width", 1)};
    } else if (one_factor || settings.has("zoom_factor")) {
      shrink_ = settings.at_least("shrink_factor", 1);
      zoom_ = settings.at_least("zoom_factor", 1);
    } else {
      settings.location().fail(
          "it needs zoom_factor, shrink_factor, height and width, or use_blob_size");
    }
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    std::ranges::for_each(bottoms, require_images);
    if (min(x[2], x[3]) <= cut_) fail("its pads leave nothing of a bottom of shape ", x);
    const auto size = [&](int axis) {
      if (bottoms.size() > 1) return bottoms[1][axis];
      return size_.empty() ? (x[axis] - cut_ - 1) / shrink_ * zoom_ + 1 : size_[axis - 2];
    };
    return {{x[0], x[1], size(2), size(3)}};
  }

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob x =
        rewrite::trim(target, target.bottoms[0], {first_, cut_ - first_, first_, cut_ - first_});
    const auto weights = [&](int axis) {
      return std::bind_front(&ops::Stretch::weight,
                             ops::Stretch{0, x.shape[axis], target.top[axis]});
    };
    target.replace_with(rewrite::resample(target, x, target.top, {weights(2), weights(3)}));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    Name x = onnx.bottoms[0];
    for (Index axis = 2; cut_ > 0 && axis < 4; ++axis)
      x = onnx.slice(x, axis, first_, cut_ > first_ ? first_ - cut_ : INT64_MAX);
    const auto top_size = [&] {
      if (onnx.bottoms.size() > 1) return onnx.sizes(onnx.bottoms[1], 2, 4);
      if (!size_.empty()) return onnx.list(size_);
      const Name one = onnx.integer(1);
      return onnx("Add", {onnx("Mul", {onnx("Div", {onnx("Sub", {onnx.sizes(x, 2, 4), one}),
                                                    onnx.integer(shrink_)}),
                                       onnx.integer(zoom_)}),
                          one});
    };
    const Name sizes = onnx.join({onnx.sizes(x, 0, 2), top_size()});
    return {onnx("Resize", {x, "", "", sizes},
                 {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}})};
  }

 private:
  ops::Stretch stretch(const Shape& x, const Shape& y, int axis) const override {
    return {first_, x[axis] - cut_, y[axis]};
  }

  Index first_, cut_, shrink_ = 1, zoom_ = 1;
  std::vector<Index> size_;
};

template LayerPointer create<InterpLayer>(const LayerSetup&);

}  // namespace caffe
