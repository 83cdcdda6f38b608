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
    constexpr std::array<double, 5> kNeutral{0, 0, -HUGE_VAL, HUGE_VAL, 1};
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

Translate along_axes(
    const std::function<Operand(Operation&, const Operand&, const Indices&)>& work) {
  return [=](Operation& op) -> Operands {
    const Operand& x = op.input(0);
    Indices axes = op.axes("axes", 1, x.rank()).value_or(Indices());
    if (!op.flag("noop_with_empty_axes") && axes.empty()) axes = counting(0, x.rank());
    const Operand y = work(op, x, axes);
    return {op.flag("keepdims", true) ? y : squeeze(op, y, axes)};
  };
}

Translate reducing(Reduction how, Step before = unchanged, Step after = unchanged) {
  return along_axes([=](Operation& op, const Operand& x, const Indices& axes) {
    return after(op, reduce(op, before(op, x), how, axes));
  });
}

Operand log_of_sum_of_exponentials(Operation& op, const Operand& x, const Indices& axes) {
  const Operand most = reduce(op, x, Reduction::kMaximum, axes);
  const Operand terms = function_of(op, "Exp", combine(op, x, Binary::kSubtract, most));
  const Operand sum = reduce(op, terms, Reduction::kSum, axes);
  return combine(op, function_of(op, "Log", sum), Binary::kAdd, most);
}

Operands translate_running_sum(Operation& op) {
  const Constant& x = op.constant(0, "input");
  const Indices axes = op.axes("axis", 1, x.shape().rank()).value_or(Indices());
  if (axes.size() != 1) fail("its axis must be one number");
  if (op.flag("reverse") || op.flag("exclusive")) refuse("only the plain sum is supported");
  const auto axis = static_cast<int>(axes[0]);
  const Index inner = x.shape().count(axis + 1, x.shape().rank());
  op.spend(x.count());
  std::vector<double> sums(x.count() > 0 ? inner : 0);
  return {op.generate(x.shape(), x.is_integer(), [&](Index i) {
    double& sum = sums[i % inner];
    return sum = (i / inner % x.shape()[axis] > 0 ? sum : 0) + x[i];
  })};
}

Blob rank_along(Operation& op, const Operand& x, int axis, const Block& more) {
  return op.add({"ArgMax", {op.blob(x)}, Block(more)("axis", axis)});
}

Translate finding_extreme(double sign) {
  return [=](Operation& op) -> Operands {
    const Operand x = affine(op, op.input(0), sign, 0);
    const int axis = x.shape().axis(op.integer("axis", 0));
    const Block rule = Block("argmax_param")("first_wins", !op.flag("select_last_index"), false);
    const Operand y(rank_along(op, x, axis, rule), true);
    return {op.flag("keepdims", true) ? y : squeeze(op, y, {axis})};
  };
}

Operands translate_top_k(Operation& op) {
  op.ignore({"sorted"});
  const double sign = op.flag("largest", true) ? 1 : -1;
  const Operand x = affine(op, op.input(0), sign, 0);
  const int axis = x.shape().axis(op.integer("axis", -1));
  const Indices count = op.list("k", 1).value_or(Indices());
  if (count.size() != 1 || count[0] < 1) fail("its k must be one number above 0");
  const Block best = Block("argmax_param")("top_k", count[0]);
  return {affine(op, rank_along(op, x, axis, Block(best)("out_max_val", true)), sign, 0),
          {rank_along(op, x, axis, Block(best)("first_wins", true)), true}};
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
          {"ReduceLogSumExp", along_axes(log_of_sum_of_exponentials)},
          {"CumSum", translate_running_sum},
          {"ArgMax", finding_extreme(1)},
          {"ArgMin", finding_extreme(-1)},
          {"TopK", translate_top_k}};
}

}  // namespace caffe::importer
