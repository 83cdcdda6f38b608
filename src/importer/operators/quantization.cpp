// Models in the QDQ format, which become nets with stored quantization parameters.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

// The arguments of both operators, shaped to broadcast over the values.
struct Grid {
  explicit Grid(Operation& op)
      : step(op.constant(1, "scale")),
        zero(op.has(2) ? op.constant(2, "zero point") : Constant({}, Indices{0})),
        is_signed(zero.bytes == Constant::Bytes::kSigned) {
    op.ignore({"saturate"});  // for floats of 8 bits
    if (op.integer("block_size", 0) != 0) refuse("scales for blocks are not supported");
    if (op.has(2) && !zero.is_integer()) refuse("it is for floats of 8 bits, not for integers");
    const Shape& x = op.input(0, Operand::Stand::kForSteps).shape();
    const Index given_axis = op.integer("axis", 1);
    if (step.count() != 1) axis = x.axis(given_axis);
    Indices sizes(axis ? x.rank() - *axis : 0, 1);
    if (axis) sizes[0] = x[*axis];
    step = step.reshaped(Shape(sizes));
    zero = zero.reshaped(Shape(sizes));
    for (Index i = 0; i < step.stored(); ++i) {
      if (!std::isnormal(static_cast<float>(1 / step[i])) || step[i] < 0)
        fail("its scale is ", step[i], "; it must be above 0");
    }
  }

  double low() const { return is_signed ? -128 : 0; }

  // The fields of a QParams block, whose scale is the reciprocal of ONNX's.
  std::string record() const {
    const auto scale = [&](Index i) { return 1 / static_cast<float>(step[i]); };
    Block entry;
    entry("quantize", true)("bitwidth", 8)("unsigned_quant", !is_signed)("offset", zero[0]);
    entry("scale_target", scale(0))("scale_applied", scale(0));
    for (Index i = 0; axis && i < step.count(); ++i) entry("channel_scale", scale(i));
    if (axis) entry("channel_axis", *axis);
    return entry.fields();
  }

  Constant step, zero;
  bool is_signed;
  std::optional<int> axis;
};

// Quantizers drop a ReLU or ReLU6 whose work the range does. A float net would then lack it.
Blob with_hidden_relu(Operation& op, Blob x, const Grid& grid) {
  constexpr std::array kLinear{"Convolution", "Deconvolution", "InnerProduct",
                               "MatMul",      "BatchNorm",     "Scale",
                               "Bias",        "Eltwise",       "Broadcast"};
  if (grid.zero[0] != grid.low() || std::ranges::count(kLinear, x.layer->type) == 0) return x;
  const bool ends_at_six = !grid.axis && std::abs(6 / grid.step[0] - 255) < 0.25;
  return clip(op, x, 0, ends_at_six ? 6 : FLT_MAX).blob;
}

Operands translate_quantize(Operation& op) {
  const Grid grid(op);
  const Operand& x = op.input(0);
  if (op.has(2) && grid.zero.bytes == Constant::Bytes::kNone)
    refuse("only integers of 8 bits are supported");
  if (x.constant) {
    const Operand steps = function_of(op, "Round", combine(op, x, Binary::kDivide, grid.step));
    const Operand shifted = combine(op, steps, Binary::kAdd, grid.zero);
    const Constant kept = *clip(op, shifted, grid.low(), grid.low() + 255).constant;
    Constant integers = op.generate(kept.shape(), true, [&](Index i) { return kept[i]; });
    integers.bytes = grid.is_signed ? Constant::Bytes::kSigned : Constant::Bytes::kUnsigned;
    return {integers};
  }
  if (!grid.zero.is_all(grid.zero[0])) refuse("its channels have different zero points");
  Operand y = op.add({.type = "Split",
                      .bottoms = {with_hidden_relu(op, x.blob, grid)},
                      .top_quantization = grid.record()});
  y.stands = Operand::Stand::kForSteps;
  return {y};
}

Operands translate_dequantize(Operation& op) {
  const Operand& x = op.input(0, Operand::Stand::kForSteps);
  Grid grid(op);
  if (x.stands == Operand::Stand::kForSteps) {
    if (x.blob.layer->top_quantization != grid.record())
      refuse("its scale or zero point is not that of the QuantizeLinear before it");
    return {x.blob};
  }
  const Operand steps = combine(op, x, Binary::kSubtract, grid.zero);
  Operand y = combine(op, steps, Binary::kMultiply, grid.step);
  if (x.constant && x.constant->bytes != Constant::Bytes::kNone && grid.zero.is_all(grid.zero[0])) {
    grid.is_signed = x.constant->bytes == Constant::Bytes::kSigned;
    y.constant->quantization = grid.record();
  }
  return {y};
}

}  // namespace

Operators quantization_operators() {
  return {{"QuantizeLinear", translate_quantize}, {"DequantizeLinear", translate_dequantize}};
}

}  // namespace caffe::importer
