#include "ops/pad.hpp"

#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/box.hpp"

namespace caffe {

/// Adds `begin` and `end` cells to the axes from `axis` on: a constant, or copies of the bottom's.
class PadLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit PadLayer(const LayerSetup& setup) : PadLayer(setup.block("pad_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const int first = axis_.in(x);
    if (first + std::ssize(begin_) > x.rank())
      fail("a bottom of shape ", x, " has no ", begin_.size(), " axes from axis ", first, " on");
    Shape y = x;
    for (int i = 0; i < std::ssize(begin_); ++i)
      y = y.with(first + i, begin_[i] + x[first + i] + end_[i]);
    if (x.count() == 0 && y.count() > 0) fail("it cannot pad an empty bottom, of shape ", x);
    return {y};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& y = call.tops[0];
    call.device.run(
        ops::Pad{.x = x.floats(), .y = y.floats(), .value = value_, .padding = padding(x, y)});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    const Tensor& dy = call.top_gradients[0];
    if (mode_ != Mode::kConstant) {
      return call.device.run(
          ops::PadBackward{.dy = dy.floats(), .dx = dx.floats(), .padding = padding(dx, dy)});
    }
    Index corner = 0;
    for (int axis = 0; axis < dx.shape.rank(); ++axis)
      corner += cells(begin_, dx.shape, axis) * dy.stride(axis);
    call.device.run(ops::copy_box(dx.shape, {dy, corner}, {dx}));
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }

  void to_dialect(DialectExport& target) const override {
    ExportedBlob y = target.bottoms[0];
    const Shape x = y.shape;
    const bool has_margins = mode_ == Mode::kConstant && x.rank() == 4;
    if (has_margins) {
      y = rewrite::pad(
          target, y,
          {cells(begin_, x, 2), cells(end_, x, 2), cells(begin_, x, 3), cells(end_, x, 3)});
    }
    for (int axis = 0; axis < x.rank(); ++axis) {
      const ops::Padding::Axis along{x[axis], cells(begin_, x, axis), target.top[axis]};
      if (y.shape[axis] == along.padded) continue;
      y = rewrite::multiply_axis(target, y, axis, along.padded, [&](Index out, Index in) {
        return ops::Padding{.mode = mode_}.source(along, out) == in ? 1 : 0;
      });
    }
    if (value_ != 0) {
      const int first = axis_.in(x);
      const Shape part = target.top.slice(first, x.rank());
      const ops::Padding whole = padding({x}, {target.top});
      Array terms{part};
      for (Index i = 0; i < part.count(); ++i)
        terms.values.push_back(
            whole.source_cell(whole.rank, i / whole.block) == ops::Padding::kNone ? value_ : 0);
      y = target.scale(y, first, {part, std::vector<float>(part.count(), 1)}, terms);
    }
    target.replace_with(y);
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Shape& x = onnx.shapes[0];
    if (mode_ == Mode::kWrap) return {wrap_in_onnx(onnx)};
    std::vector<Index> pads;
    for (const std::vector<Index>* side : {&begin_, &end_}) {
      for (int axis = 0; axis < x.rank(); ++axis) {
        pads.push_back(cells(*side, x, axis));
        if (mode_ == Mode::kReflect && pads.back() >= x[axis])
          fail("onnxruntime cannot reflect ", pads.back(), " cells of an axis of ", x[axis]);
      }
    }
    if (mode_ == Mode::kConstant)
      return {onnx("Pad", {onnx.bottoms[0], onnx.list(pads), onnx.number(value_)})};
    return {onnx("Pad", {onnx.bottoms[0], onnx.list(pads)},
                 {{"mode", mode_ == Mode::kEdge ? "edge" : "reflect"}})};
  }

 private:
  using Mode = ops::Padding::Mode;

  explicit PadLayer(const Settings& settings)
      : Layer({}),
        axis_(settings),
        begin_(settings.integers("begin")),
        end_(settings.integers("end")),
        mode_(static_cast<Mode>(settings.choice("mode", {"CONSTANT", "REFLECT", "EDGE", "WRAP"}))),
        value_(mode_ == Mode::kConstant ? settings.number("value") : 0) {
    if (begin_.empty() || begin_.size() != end_.size()) {
      settings.location().fail("it needs a begin and an end for each padded axis, but has ",
                               begin_.size(), " and ", end_.size());
    }
    if (std::ssize(begin_) >= ops::Padding::kMaxAxes)
      settings.location().fail("it can pad at most ", ops::Padding::kMaxAxes - 1, " axes");
  }

  Index cells(const std::vector<Index>& side, const Shape& x, int axis) const {
    const int i = axis - axis_.in(x);
    return i >= 0 && i < std::ssize(side) ? side[i] : 0;
  }

  ops::Padding padding(const TensorType& x, const TensorType& y) const {
    ops::Padding result{.mode = mode_, .rank = 0, .axes = {}, .block = 1};
    for (int i = 0; i < x.shape.rank(); ++i) {
      const int axis = x.stored_axis(i);
      if (x.shape[axis] == y.shape[axis]) {
        result.block *= x.shape[axis];
        continue;
      }
      if (const Index between = std::exchange(result.block, 1); between > 1)
        result.axes[result.rank++] = {between, 0, between};
      result.axes[result.rank++] = {x.shape[axis], cells(begin_, x.shape, axis), y.shape[axis]};
    }
    if (result.rank == 0) result.axes[result.rank++] = {1, 0, 1};
    return result;
  }

  // Operator set 17 has no such mode.
  Name wrap_in_onnx(OnnxBuilder& onnx) const {
    const Shape& shape = onnx.shapes[0];
    Name x = onnx.bottoms[0];
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Index before = cells(begin_, shape, axis);
      const Index after = cells(end_, shape, axis);
      if (max(before, after) > shape[axis])
        fail("ONNX cannot wrap ", max(before, after), " cells around an axis of ", shape[axis]);
      Names parts{x};
      if (before > 0) parts.insert(parts.begin(), onnx.slice(x, axis, -before, INT64_MAX));
      if (after > 0) parts.push_back(onnx.slice(x, axis, 0, after));
      if (parts.size() > 1) x = onnx.join(parts, axis);
    }
    return x;
  }

  AxisSetting axis_;
  std::vector<Index> begin_, end_;
  Mode mode_;
  float value_;
};

template LayerPointer create<PadLayer>(const LayerSetup&);

}  // namespace caffe
