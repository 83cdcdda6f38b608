#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/box.hpp"

namespace caffe {

/// Takes x[begin:end:step] along each listed `axis`, as ONNX's Slice does.
class StridedSliceLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit StridedSliceLayer(const LayerSetup& setup) : Layer({}) {
    const Settings settings = setup.block("strided_slice_param");
    axes_ = settings.integers("axis");
    if (axes_.empty()) settings.location().fail("it needs an axis");
    const auto for_each_axis = [&](std::string_view field, bool optional) {
      std::vector<Index> values = settings.integers(field);
      if (values.size() != axes_.size() && !(optional && values.empty()))
        settings.location(field).fail("there are ", values.size(), " ", field, " values for ",
                                      axes_.size(), " axes");
      return values;
    };
    begins_ = for_each_axis("begin", false);
    ends_ = for_each_axis("end", true);
    steps_ = for_each_axis("step", true);
    if (std::ranges::count(steps_, 0) > 0) settings.location("step").fail("a step cannot be 0");
    steps_.resize(axes_.size(), 1);
    while (ends_.size() < axes_.size())
      ends_.push_back(steps_[ends_.size()] > 0 ? INT64_MAX : INT64_MIN);
  }

  std::vector<Shape> infer(Shapes bottoms) const override { return {select({bottoms[0]}).shape}; }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Selection part = select(x);
    call.device.run(ops::copy_box(part.shape, {x, part.offset, part.steps}, {call.tops[0]}));
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    const Selection part = select(dx);
    call.device.zero(dx.address, dx.bytes());
    call.device.run(
        ops::copy_box(part.shape, {call.top_gradients[0]}, {dx, part.offset, part.steps}));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }

  void to_dialect(DialectExport& target) const override {
    ExportedBlob y = target.bottoms[0];
    const TensorType x{y.shape};
    const Selection part = select(x);
    for (const Index listed : axes_) {
      const int axis = x.shape.axis(listed);
      const Index begin = part.offset / x.stride(axis) % x.shape[axis];
      y = rewrite::select(target, y, axis, begin, part.shape[axis], part.steps[axis]);
    }
    target.replace_with(y);
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Slice", {onnx.bottoms[0], onnx.list(begins_), onnx.list(ends_), onnx.list(axes_),
                           onnx.list(steps_)})};
  }

 private:
  struct Selection {
    Shape shape;
    Index offset;
    std::vector<Index> steps;
  };

  Selection select(const TensorType& x) const {
    Selection part{x.shape, 0, std::vector<Index>(x.shape.rank(), 1)};
    std::vector<bool> seen(x.shape.rank());
    for (std::size_t i = 0; i < axes_.size(); ++i) {
      const int axis = x.shape.axis(axes_[i]);
      if (seen[axis]) fail("it lists axis ", axis, " twice");
      seen[axis] = true;
      const Index size = x.shape[axis];
      const Index step = std::clamp(steps_[i], -size - 1, size + 1);
      const auto position = [&](Index given, Index lowest) {
        return min(max(given < 0 ? given + size : given, lowest), step > 0 ? size : size - 1);
      };
      const Index begin = position(begins_[i], 0);
      const Index span = (position(ends_[i], step > 0 ? 0 : -1) - begin) * (step > 0 ? 1 : -1);
      if (span <= 0) fail("it selects nothing along axis ", axis, " of ", x.shape);
      part.shape = part.shape.with(axis, divide_up(span, std::abs(step)));
      part.offset += begin * x.stride(axis);
      part.steps[axis] = step;
    }
    return part;
  }

  std::vector<Index> axes_, begins_, ends_, steps_;
};

template LayerPointer create<StridedSliceLayer>(const LayerSetup&);

}  // namespace caffe
