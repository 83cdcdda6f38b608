#pragma once

#include "layers/implement.hpp"

namespace caffe {

/// How Scale and Bias broadcast their operand over x. The operand is a second bottom, or else a
/// parameter shaped like `num_axes` axes of x; either matches x from `axis` on.
class ScaleOperand {
 public:
  explicit ScaleOperand(const Settings& settings)
      : axis_(settings), axes_(settings.at_least("num_axes", -1)) {}

  Shape shape(Shapes bottoms) const {
    const Shape& x = bottoms[0];
    Index axes = bottoms.size() > 1 ? bottoms[1].rank() : axes_;
    if (axes == 0) return {};
    const int first = axis_.in(x);
    if (axes < 0) axes = x.rank() - first;
    if (first + axes > x.rank())
      fail("a bottom of shape ", x, " has no ", axes, " axes from axis ", first, " on");
    Shape operand = x.slice(first, first + static_cast<int>(axes));
    if (bottoms.size() > 1 && bottoms[1] != operand) {
      fail("the second bottom is ", bottoms[1], ", but must be ", operand, " to match ", x,
           " from axis ", first, " on");
    }
    return operand;
  }

  /// Whether the operand is a parameter with one value for each channel.
  bool per_channel(Shapes bottoms) const {
    return bottoms.size() == 1 && shape(bottoms).rank() == 1 && axis_.in(bottoms[0]) == 1;
  }

  LayoutUse layout_use(Shapes bottoms) const {
    if (per_channel(bottoms)) return LayoutUse::kPrefersChannelsLast;
    const int axes = shape(bottoms).rank();
    return axes <= 1 || is_gate(bottoms[0], axes) ? LayoutUse::kEither : LayoutUse::kNchwOnly;
  }

  ChannelView view(const Tensor& x, const Shape& operand) const {
    if (operand.rank() == 0) return {x.count(), 1, 1};
    if (is_gate(x.shape, operand.rank())) return x.around_sample_channels();
    const Index inner = x.stride(axis_.in(x.shape) + operand.rank() - 1);
    return {x.count() / (operand.count() * inner), operand.count(), inner};
  }

  /// A map with an entry for each value of the operand. Fails if the layer cannot be folded.
  ChannelMap identity_map(Shapes bottoms) const {
    if (bottoms.size() > 1) fail("its operand is a blob, not a parameter");
    const Shape operand = shape(bottoms);
    if (operand.rank() > 1) fail("its parameters span several axes");
    return {.axis = operand.rank() == 1 ? std::optional(axis_.in(bottoms[0])) : std::nullopt,
            .scales = std::vector(operand.count(), 1.0),
            .shifts = std::vector(operand.count(), 0.0)};
  }

  /// The axes of x after those that the operand covers.
  int trailing_axes(Shapes bottoms) const {
    const int covered = shape(bottoms).rank();
    return covered == 0 ? 0 : bottoms[0].rank() - axis_.in(bottoms[0]) - covered;
  }

  Name to_onnx(OnnxBuilder& onnx) const {
    const int more = trailing_axes(onnx.shapes);
    if (onnx.bottoms.size() == 1) return onnx.parameter(0, more);
    return more == 0 ? onnx.bottoms[1]
                     : onnx("Unsqueeze", {onnx.bottoms[1], onnx.list(counting(-more, 0))});
  }

  static const Tensor& of(Tensors bottoms, Tensors params) {
    return bottoms.size() > 1 ? bottoms[1] : params[0];
  }

  /// The address to add the operand's gradient to, or null.
  static float* gradient(const Call& call) {
    const Tensor& gradient = of(call.bottom_gradients, call.param_gradients);
    if (gradient && call.bottoms.size() > 1) call.device.zero(gradient.address, gradient.bytes());
    return gradient.data();
  }

 private:
  // An operand with a value for each channel of each sample, as in squeeze-and-excitation.
  bool is_gate(const Shape& x, int axes) const { return axes == 2 && axis_.in(x) == 0; }

  AxisSetting axis_;
  Index axes_;
};

}  // namespace caffe
