#include "layers/shape/cropping_layer.hpp"

namespace caffe {

/// Cuts bottom 0 to bottom 1's sizes from `axis` on, starting at `offset`.
class CropLayer final : public CroppingLayer, public OnnxExportable {
 public:
  explicit CropLayer(const LayerSetup& setup)
      : CroppingLayer({.bottoms = {2, 2}}),
        axis_(setup.block("crop_param")),
        offsets_(setup.block("crop_param").integers("offset")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const Shape& model = bottoms[1];
    if (model.rank() < x.rank())
      fail("the second bottom needs the axes of the first, but they are ", x, " and ", model);
    const int first = axis_.in(x);
    if (offsets_.size() > 1 && std::ssize(offsets_) != x.rank() - first) {
      fail("there are ", offsets_.size(), " offset values for ", x.rank() - first, " cropped axes");
    }
    Shape y = x;
    for (int axis = first; axis < x.rank(); ++axis) {
      if (offset(axis - first) + model[axis] > x[axis]) {
        fail("a crop to ", model, " at offset ", offset(axis - first), " does not fit in ", x);
      }
      y = y.with(axis, model[axis]);
    }
    return {y};
  }

  Role role(std::size_t bottom) const override {
    return bottom == 0 ? Role::kData : Role::kShapeOnly;
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const int rank = onnx.shapes[0].rank();
    const std::vector<Index> axes = counting(axis_.in(onnx.shapes[0]), rank);
    std::vector<Index> offsets(axes.size());
    for (int i = 0; i < std::ssize(offsets); ++i) offsets[i] = offset(i);
    const Name starts = onnx.list(offsets);
    return {onnx("Slice", {onnx.bottoms[0], starts,
                           onnx("Add", {starts, onnx.sizes(onnx.bottoms[1], axes[0], rank)}),
                           onnx.list(axes)})};
  }

 private:
  Index offset(int cropped_axis) const {
    return offsets_.empty() ? 0 : offsets_[offsets_.size() == 1 ? 0 : cropped_axis];
  }

  ops::Corner corner(const Tensor& x) const override {
    const int first = axis_.in(x.shape);
    Index start = 0;
    for (int axis = first; axis < x.shape.rank(); ++axis)
      start += offset(axis - first) * x.stride(axis);
    return {x, start};
  }

  AxisSetting axis_;
  std::vector<Index> offsets_;
};

template LayerPointer create<CropLayer>(const LayerSetup&);

}  // namespace caffe
