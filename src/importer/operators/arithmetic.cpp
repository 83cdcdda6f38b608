// Arithmetic and comparisons of two tensors, with broadcasting.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

using enum Binary;

double calculate(double a, Binary how, double b) {
  // clang-format off
  switch (how) {
    case kAdd: return a + b;
    case kSubtract: return a - b;
    case kMultiply: return a * b;
    case kDivide: return a / b;
    case kMaximum: return std::max(a, b);
    default: return std::min(a, b);
  }
  // clang-format on
}

Constant fold(Operation& op, const Constant& a, const Constant& b, bool is_integer,
              const Formula& formula) {
  const Shape shape = broadcast(a.shape(), b.shape());
  const Strides in_a(a.shape(), shape);
  const Strides in_b(b.shape(), shape);
  const bool is_uniform = a.is_uniform() && b.is_uniform();
  const auto value = [&](const Constant& x, const Strides& strides, Index i) {
    return x[x.is_uniform() || x.shape() == shape ? i : strides.offset(i)];
  };
  const auto at = [&](Index i) { return formula(value(a, in_a, i), value(b, in_b, i)); };
  return op.generate(is_uniform ? Shape() : shape, is_integer, at).reshaped(shape);
}

Operand combine_with_number(Operation& op, const Operand& x, Binary how, double number) {
  if (how == kMaximum) return clip(op, x, number, FLT_MAX);
  if (how == kMinimum) return clip(op, x, -FLT_MAX, number);
  if (how == kAdd) return affine(op, x, 1, number);
  return affine(op, x, number, 0);
}

// A Scale or Bias layer, over the axes along which the constant varies.
Operand combine_with_parameter(Operation& op, Blob x, Binary how, const Constant& constant) {
  const Shape shape = with_rank(constant.shape(), x.shape().rank());
  int first = 0;
  int end = shape.rank();
  while (shape[first] == 1) ++first;
  while (shape[end - 1] == 1) --end;
  if (!constant.is_finite()) refuse("a layer cannot hold its NaN or infinite constant");
  const Strides spread(shape.slice(first, end), x.shape().slice(first, end));
  const bool scales = how == kMultiply;
  return op.add({.type = scales ? "Scale" : "Bias",
                 .bottoms = {x},
                 .block = Block(scales ? "scale_param" : "bias_param")("axis", first, 1)(
                     "num_axes", end - first, 1),
                 .blobs = {op.select(constant, spread)},
                 .is_frozen = !x.layer->follows_weights});  // then it prepares the input
}

// Gives nothing if the constant would enlarge the blob, or if no layer of one bottom fits.
std::optional<Operand> combine_with_constant(Operation& op, const Operand& x, Binary how,
                                             const Constant& constant) {
  if (broadcast(x.shape(), constant.shape()) != x.shape()) return std::nullopt;
  if (constant.is_uniform()) {
    if (how == kSubtract) return combine_with_number(op, x, kAdd, -constant[0]);
    if (how == kDivide) return combine_with_number(op, x, kMultiply, 1 / constant[0]);
    return combine_with_number(op, x, how, constant[0]);
  }
  if (how == kMaximum || how == kMinimum) return std::nullopt;
  if (how == kAdd || how == kMultiply) return combine_with_parameter(op, x.blob, how, constant);
  const Operand inverse = how == kSubtract ? affine(op, constant, -1, 0) : power(op, constant, -1);
  return combine_with_parameter(op, x.blob, how == kSubtract ? kAdd : kMultiply, *inverse.constant);
}

// Models expand a gate to the size of what it multiplies, which broadcasting makes needless.
Blob without_expansion(Blob x, const Shape& partner) {
  while (x.is("Tile") && partner.rank() == x.shape().rank()) {
    const auto axis = static_cast<int>(x.settings("tile_param").integer("axis"));
    if (x.bottom().shape()[axis] != 1 || partner[axis] == 1) break;
    x = x.bottom();
  }
  return x;
}

Blob combine_blobs(Operation& op, Blob a, Binary how, Blob b) {
  a = without_expansion(a, b.shape());
  b = without_expansion(b, a.shape());
  LayerPlan plan{"Eltwise", {a, b}, Block("eltwise_param")};
  const bool may_differ = a.other_shape() && b.other_shape() && a.other_shape() != b.other_shape();
  if (a.shape() != b.shape() || may_differ || how == kDivide || how == kMinimum) {
    constexpr std::array kNames{"ADD", "SUB", "MUL", "DIV", "MAX", "MIN"};
    plan.type = "Broadcast";
    plan.block = Block("broadcast_param")("operation", kNames[static_cast<int>(how)]);
  } else if (how == kSubtract) {
    plan.block("coeff", Indices{1, -1});
  } else if (how != kAdd) {
    plan.block("operation", how == kMultiply ? "PROD" : "MAX");
  }
  if (a.shape() == b.shape())
    plan.formula = [=](double x, double y) { return calculate(x, how, y); };
  return op.add(std::move(plan));
}

Operand combine_layers(Operation& op, const Operand& a, Binary how, const Operand& b) {
  std::optional<Operand> result;
  if (b.constant) {
    result = combine_with_constant(op, a, how, *b.constant);
  } else if (a.constant && how == kSubtract) {
    result = combine_with_constant(op, affine(op, b, -1, 0), kAdd, *a.constant);
  } else if (a.constant && how == kDivide) {
    result = combine_with_constant(op, power(op, b, -1), kMultiply, *a.constant);
  } else if (a.constant) {
    result = combine_with_constant(op, b, how, *a.constant);
  }
  return result ? *result : combine_blobs(op, op.blob(a), how, op.blob(b));
}

// Before operator set 7, an attribute says where the second operand's axes lie.
Operand aligned_operand(Operation& op, std::size_t i) {
  op.ignore({"broadcast"});
  const Operand& x = op.input(i);
  if (!op.has_attribute("axis")) return x;
  const int trailing = op.input(0).rank() - op.input(0).shape().axis(op.integer("axis")) - x.rank();
  return replace_axes(op, x, x.rank(), 0, Indices(max(trailing, 0), 1));
}

Translate combining(Binary how) {
  return [=](Operation& op) -> Operands {
    Operand result = op.input(0);
    for (std::size_t i = 1; i < op.node().inputs.size(); ++i)
      result = combine(op, result, how, aligned_operand(op, i));
    return {result};
  };
}

// Blobs hold a boolean as 0 or 1.
Operand is_greater(Operation& op, const Operand& a, const Operand& b) {
  if (a.constant && b.constant) return fold(op, *a.constant, *b.constant, true, std::greater());
  const bool is_threshold = b.scalar() && b.rank() <= a.rank();
  return {is_threshold ? exceeds(op, a, *b.scalar()).blob
                       : exceeds(op, combine(op, a, kSubtract, b), 0).blob,
          true};
}

Operand differs(Operation& op, const Operand& a, const Operand& b) {
  return combine(op, is_greater(op, a, b), kAdd, is_greater(op, b, a));
}

Translate comparing(Operand (*compare)(Operation&, const Operand&, const Operand&),
                    std::size_t first, bool negated) {
  return [=](Operation& op) -> Operands {
    const Operand result = compare(op, op.input(first), op.input(1 - first));
    return {negated ? affine(op, result, -1, 1) : result};
  };
}

Operands translate_where(Operation& op) {
  const Operand& condition = op.input(0);
  const Operand& a = op.input(1);
  const Operand& b = op.input(2);
  const Shape shape = broadcast(condition.shape(), broadcast(a.shape(), b.shape()));
  if (condition.constant && a.constant && b.constant) {
    const auto at = [&](const Operand& x, Index i) {
      return (*x.constant)[Strides(x.shape(), shape).offset(i)];
    };
    return {op.generate(shape, a.is_integer,
                        [&](Index i) { return at(at(condition, i) != 0 ? a : b, i); })};
  }
  for (const Operand* x : {&a, &b}) {
    if (x->constant && !x->constant->is_finite()) refuse("it selects NaN or infinite values");
  }
  return {combine(op, combine(op, a, kMultiply, condition), kAdd,
                  combine(op, b, kMultiply, affine(op, condition, -1, 1)))};
}

Operands translate_power(Operation& op) {
  const Operand& x = op.input(0);
  const Operand& exponent = op.input(1);
  if (x.constant && exponent.constant)
    return {fold(op, *x.constant, *exponent.constant, x.is_integer,
                 [](double base, double e) { return std::pow(base, e); })};
  if (exponent.scalar())
    return {reshape(op, power(op, x, *exponent.scalar()), with_rank(x.shape(), exponent.rank()))};
  if (x.scalar().value_or(0) <= 0 || x.rank() > exponent.rank())
    refuse("its exponent must be one constant, or its base one constant above 0");
  return {function_of(op, "Exp", affine(op, exponent, std::log(*x.scalar()), 0))};
}

Operands translate_remainder(Operation& op) {
  const bool has_sign_of_dividend = op.flag("fmod");
  const Constant& x = op.constant(0, "dividend");
  return {fold(op, x, op.constant(1, "divisor"), x.is_integer(), [&](double a, double b) {
    return has_sign_of_dividend ? std::fmod(a, b) : a - b * std::floor(a / b);
  })};
}

}  // namespace

Operand combine(Operation& op, const Operand& a, Binary how, const Operand& b) {
  const bool is_integer = a.is_integer && b.is_integer;
  if (a.constant && b.constant)
    return fold(op, *a.constant, *b.constant, is_integer,
                [=](double x, double y) { return calculate(x, how, y); });
  if (is_integer && how == kDivide) refuse("no layer divides integers");
  const auto follows = [](const Operand& x) { return x.constant || is_channels_last(x); };
  if (follows(a) && follows(b) && broadcast(a.shape(), b.shape()).rank() == 4)
    return channels_last(op, combine(op, channels_first(op, a), how, channels_first(op, b)));
  const Blob y = combine_layers(op, a, how, b).blob;
  return {how == kMultiply || how == kDivide ? as_one_activation(op, y) : y, is_integer};
}

Operators arithmetic_operators() {
  return {{"Add", combining(kAdd)},
          {"Sum", combining(kAdd)},
          {"Sub", combining(kSubtract)},
          {"Mul", combining(kMultiply)},
          {"Div", combining(kDivide)},
          {"Max", combining(kMaximum)},
          {"Min", combining(kMinimum)},
          {"And", combining(kMultiply)},
          {"Or", combining(kMaximum)},
          {"Greater", comparing(is_greater, 0, false)},
          {"Less", comparing(is_greater, 1, false)},
          {"LessOrEqual", comparing(is_greater, 0, true)},
          {"GreaterOrEqual", comparing(is_greater, 1, true)},
          {"Xor", comparing(differs, 0, false)},
          {"Equal", comparing(differs, 0, true)},
          {"Where", translate_where},
          {"Pow", translate_power},
          {"Mod", translate_remainder},
          {"Mean", [](Operation& op) -> Operands {
             const auto terms = static_cast<double>(op.inputs().size());
             return {affine(op, combining(kAdd)(op)[0], 1 / terms, 0)};
           }}};
}

}  // namespace caffe::importer
