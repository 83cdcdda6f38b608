#include "layers/dialect_rewrites.hpp"
#include "layers/shape/cropping_layer.hpp"

namespace caffe {

/// Cuts `crop_size[i]` values from both ends of axis i.
class CropCenterLayer final : public CroppingLayer,
                              public OnnxExportable,
                              public DialectExportable {
 public:
  explicit CropCenterLayer(const LayerSetup& setup)
      : CroppingLayer(Traits()), margins_(setup.block("crop_center_param").integers("crop_size")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    if (std::ssize(margins_) != x.rank())
      fail("it needs a crop_size for each axis of ", x, ", but has ", margins_.size());
    Shape y = x;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (margins_[axis] > 0 && x[axis] <= 2 * margins_[axis])
        fail("crop_size ", margins_[axis], " leaves nothing of axis ", axis, " of ", x);
      y = y.with(axis, x[axis] - 2 * margins_[axis]);
    }
    return {y};
  }

  void to_dialect(DialectExport& target) const override {
    ExportedBlob x = target.bottoms[0];
    const bool is_images = x.shape.rank() == 4;
    for (int axis = 0; axis < (is_images ? 2 : x.shape.rank()); ++axis) {
      if (margins_[axis] > 0)
        x = target.slice(x, axis, margins_[axis], x.shape[axis] - margins_[axis]);
    }
    if (is_images)
      x = rewrite::trim(target, x, {margins_[2], margins_[2], margins_[3], margins_[3]});
    target.replace_with(x);
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    Name x = onnx.bottoms[0];
    for (Index axis = 0; axis < std::ssize(margins_); ++axis) {
      if (margins_[axis] > 0) x = onnx.slice(x, axis, margins_[axis], -margins_[axis]);
    }
    return {x};
  }

 private:
  ops::Corner corner(const Tensor& x) const override {
    Index start = 0;
    for (int axis = 0; axis < x.shape.rank(); ++axis) start += margins_[axis] * x.stride(axis);
    return {x, start};
  }

  std::vector<Index> margins_;
};

template LayerPointer create<CropCenterLayer>(const LayerSetup&);

}  // namespace caffe
