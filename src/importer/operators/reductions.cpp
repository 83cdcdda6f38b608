// Reductions along axes, and ranking.
#include <algorithm>
#include <cmath>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

Constant fold_axis(Operation& op, const Constant& x, Reduction how, int axis) {
  const Index length = x.shape()[axis];
  const Index inner = x.shape().count(axis + 1, x.shape().rank());
  op.spend(x.count());
  return op.generate(x.shape().with(axis, 1), x.is_integer(), [&](Index i) {
    constexpr std::array<double, 5> kNeutral{0, 0, -INFINITY, INFINITY, 1};
    double result = kNeutral[static_cast<int>(how)];
    for (Index k = 0; k < length; ++k) {
      const double value = x[(i / inner * length + k) * inner + i % inner];
      const std::array results{result + value, result + value / static_cast<double>(length),
                               std::max(result, value), std::min(result, value), result * value};
      result = results[static_cast<int>(how)];
    }
    return result;
  });
}

using Step = Operand (*)(Operation&, const Operand&);

Operand unchanged(Operation& /*op*/, const Operand& x) { return x; }
Operand squared(Operation& op, const Operand& x) { return power(op, x, 2); }

Translate reducing(Reduction how, Step before = unchanged, Step after = unchanged) {
  return [=](Operation& op) -> Operands {
    const Operand& x = op.input(0);
    Indices axes = op.axes("axes", 1, x.rank()).value_or(Indices());
    if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = counting(0, x.rank());
    const Operand y = after(op, reduce(op, before(op, x), how, axes));
    return {op.flag("keepdims", true) ? y : squeeze(op, y, axes)};
  };
}

// Among equal values, the layer ranks the last first.
Blob rank_along(Operation& op, const Operand& x, int axis, Index count, bool gives_values) {
  return op.add(
      {"ArgMax",
       {op.blob(x)},
       Block("argmax_param")("axis", axis)("top_k", count, 1)("out_max_val", gives_values, false)});
}

Translate finding_extreme(double sign) {
  return [=](Operation& op) -> Operands {
    op.ignore({"select_last_index"});
    const Operand x = affine(op, op.input(0), sign, 0);
    const int axis = x.shape().axis(op.integer("axis", 0));
    const Operand y(rank_along(op, x, axis, 1, false), true);
    return {op.flag("keepdims", true) ? y : squeeze(op, y, {axis})};
  };
}

Operands translate_top_k(Operation& op) {
  op.ignore({"sorted"});
  const double sign = op.flag("largest", true) ? 1 : -1;
  const int axis = op.input(0).shape().axis(op.integer("axis", -1));
  const Indices count = op.list("k", 1).value_or(Indices());
  if (count.size() != 1 || count[0] < 1) fail("its k must be one number above 0");
  // Reversed, the first of equal values wins, as in ONNX.
  const Operand x = slice(op, affine(op, op.input(0), sign, 0), {{axis, -1, -Range::kOpen, -1}});
  const auto last = static_cast<double>(x.shape()[axis] - 1);
  return {affine(op, rank_along(op, x, axis, count[0], true), sign, 0),
          affine(op, {rank_along(op, x, axis, count[0], false), true}, -1, last)};
}

}  // namespace

Operand reduce(Operation& op, const Operand& x, Reduction how, Indices axes) {
  if (axes.empty()) return x;
  if (x.constant) {
    Constant result = *x.constant;
    for (const Index axis : axes) result = fold_axis(op, result, how, static_cast<int>(axis));
    return result;
  }
  if (how == Reduction::kProduct) refuse("no layer multiplies along an axis");
  if (how == Reduction::kMean && x.is_integer) refuse("no layer divides integers");
  if (is_channels_last(x)) {
    for (Index& axis : axes) axis = kToChannelsLast[axis];
    return channels_last(op, reduce(op, channels_first(op, x), how, axes));
  }
  std::ranges::sort(axes);
  const bool is_mean = how == Reduction::kMean;
  if (x.rank() == 4 && axes == Indices{2, 3} && (is_mean || how == Reduction::kMaximum)) {
    const Block block = Block("pooling_param")("pool", is_mean ? "AVE" : "MAX");
    return {op.add({"Pooling", {x.blob}, Block(block)("global_pooling", true)}), x.is_integer};
  }
  constexpr std::array kNames{"SUM", "MEAN", "MAX", "MIN"};
  const Block block =
      Block("reduce_param")("operation", kNames[static_cast<int>(how)])("axis", axes);
  return {op.add({"Reduce", {x.blob}, block}), x.is_integer};
}

Operators reduction_operators() {
  using enum Reduction;
  const Step absolute = [](Operation& op, const Operand& x) { return function_of(op, "Abs", x); };
  const Step logarithm = [](Operation& op, const Operand& x) { return function_of(op, "Log", x); };
  const Step root = [](Operation& op, const Operand& x) { return power(op, x, 0.5); };
  return {{"ReduceSum", reducing(kSum)},
          {"ReduceMean", reducing(kMean)},
          {"ReduceMax", reducing(kMaximum)},
          {"ReduceMin", reducing(kMinimum)},
          {"ReduceProd", reducing(kProduct)},
          {"ReduceL1", reducing(kSum, absolute)},
          {"ReduceL2", reducing(kSum, squared, root)},
          {"ReduceSumSquare", reducing(kSum, squared)},
          {"ReduceLogSum", reducing(kSum, unchanged, logarithm)},
          {"ArgMax", finding_extreme(1)},
          {"ArgMin", finding_extreme(-1)},
          {"TopK", translate_top_k}};
}

}  // namespace caffe::importer
