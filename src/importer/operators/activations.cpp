// Functions of each value by itself.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

struct Function {
  const char* layer;  // null if it can only be applied to constants
  std::function<double(double)> at;
  Block block;
};

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

Function relu(double slope) {
  return {"ReLU", [=](double x) { return x > 0 ? x : slope * x; },
          Block("relu_param")("negative_slope", slope, 0)};
}

Function elu(double alpha) {
  return {"ELU", [=](double x) { return x > 0 ? x : alpha * std::expm1(x); },
          Block("elu_param")("alpha", alpha, 1)};
}

Function swish(double beta) {
  return {"Swish", [=](double x) { return x * logistic(beta * x); },
          Block("swish_param")("beta", static_cast<float>(beta), 1)};
}

Function hard_sigmoid(double alpha, double beta) {
  return {
      "HardSigmoid", [=](double x) { return std::clamp(alpha * x + beta, 0.0, 1.0); },
      Block("hard_sigmoid_param")("alpha", static_cast<float>(alpha), 1.0F / 6)("beta", beta, 0.5)};
}

Function gelu(bool approximate) {
  using std::numbers::pi;
  using std::numbers::sqrt2;
  const auto at = [=](double x) {
    const double gate = approximate ? std::tanh(std::sqrt(2 / pi) * (x + 0.044715 * x * x * x))
                                    : std::erf(x / sqrt2);
    return x * (1 + gate) / 2;
  };
  return {"GELU", at, Block("gelu_param")("approximate", approximate, false)};
}

const std::map<std::string, Function>& plain_functions() {
  static const std::map<std::string, Function> functions{
      {"Relu", relu(0)},
      {"Sigmoid", {"Sigmoid", logistic}},
      {"Softplus", {"BNLL", softplus}},
      {"Tanh", {"TanH", [](double x) { return std::tanh(x); }}},
      {"Abs", {"AbsVal", [](double x) { return std::abs(x); }}},
      {"Exp", {"Exp", [](double x) { return std::exp(x); }}},
      {"Log", {"Log", [](double x) { return std::log(x); }}},
      {"Erf", {"Erf", [](double x) { return std::erf(x); }}},
      {"Mish", {"Mish", [](double x) { return x * std::tanh(softplus(x)); }}},
      {"HardSwish", {"HardSwish", [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }}},
      {"Floor", {nullptr, [](double x) { return std::floor(x); }}},
      {"Ceil", {nullptr, [](double x) { return std::ceil(x); }}},
      {"Round", {nullptr, [](double x) { return std::nearbyint(x); }}},
      {"Sin", {nullptr, [](double x) { return std::sin(x); }}},
      {"Cos", {nullptr, [](double x) { return std::cos(x); }}}};
  return functions;
}

Operand evaluate(Operation& op, const Function& f, const Operand& x) {
  if (x.constant)
    return op.generate(x.shape(), x.is_integer, [&](Index i) { return f.at((*x.constant)[i]); });
  if (f.layer == nullptr) refuse("no layer computes it, and its input is not constant");
  if (is_channels_last(x)) return channels_last(op, evaluate(op, f, channels_first(op, x)));
  return {op.add({.type = f.layer,
                  .bottoms = {x.blob},
                  .block = f.block,
                  .formula = [at = f.at](double value, double) { return at(value); }}),
          x.is_integer};
}

// ---- Activations that a model spells out
//
// GELU alone has a dozen spellings, so they are told by their values and not by their form.

constexpr int kLongestSpelling = 9;

// The value of `y` where `x` has `value`; NaN if it depends on anything else.
double value_of(Blob y, Blob x, double value, int steps = kLongestSpelling) {
  if (y == x) return value;
  if (steps == 0 || !y.layer->formula) return NAN;
  const auto operand = [&](std::size_t i) { return value_of(y.bottom(i), x, value, steps - 1); };
  const double a = operand(0);
  const double b = y.layer->bottoms.size() > 1 && !std::isnan(a) ? operand(1) : 0;
  return std::isnan(a) || std::isnan(b) ? NAN : y.layer->formula(a, b);
}

bool computes(Blob y, Blob x, const Function& f) {
  constexpr double kRoundingOfConstants = 2e-7;
  const auto agrees = [&](double value) {
    return std::abs(value_of(y, x, value) - f.at(value)) <=
           kRoundingOfConstants * (1 + std::abs(f.at(value)));
  };
  for (int step = -160; step <= 160; ++step) {  // from 1e-6 to 1e6, on both sides
    if (const double size = std::exp2(step / 8.0); !agrees(size) || !agrees(-size)) return false;
  }
  return true;
}

std::optional<Function> activation_between(Blob x, Blob y) {
  const double at_one = value_of(y, x, 1);
  if (std::isnan(at_one)) return std::nullopt;
  std::vector candidates{gelu(false), gelu(true), hard_sigmoid(1.0 / 6, 0.5),
                         plain_functions().at("HardSwish"), plain_functions().at("Mish")};
  if (at_one > 0.5 && at_one < 1) candidates.push_back(swish(std::log(at_one / (1 - at_one))));
  for (const Function& candidate : candidates) {
    if (computes(y, x, candidate)) return candidate;
  }
  return std::nullopt;
}

// ---- Operators with attributes

Operands translate_clip(Operation& op) {
  const auto bound = [&](const char* name, std::size_t input, double open) {
    const std::optional<Constant> given = op.argument(name, input);
    if (given && given->count() != 1) fail("its ", name, " must be one number");
    return given ? (*given)[0] : open;
  };
  return {clip(op, op.input(0), bound("min", 1, -FLT_MAX), bound("max", 2, FLT_MAX))};
}

Operands translate_prelu(Operation& op) {
  const auto channelwise = [&](const Operand& x, const Operand& slopes) -> std::optional<Operand> {
    const Index count = slopes.shape().count();
    if (!slopes.constant || x.rank() < 2 ||
        (count > 1 && with_rank(slopes.shape(), x.rank())[1] != count))
      return std::nullopt;
    return op.add({.type = "PReLU",
                   .bottoms = {op.blob(x)},
                   .block = Block("prelu_param")("channel_shared", count == 1, false),
                   .blobs = {slopes.constant->reshaped(count == 1 ? Shape() : Shape{count})}});
  };
  const Operand& x = op.input(0);
  const Operand& slopes = op.input(1);
  if (is_channels_last(x) && slopes.rank() <= 4) {
    if (const auto y = channelwise(channels_first(op, x), channels_first(op, slopes)))
      return {channels_last(op, *y)};
  }
  if (const auto y = channelwise(x, slopes)) return {*y};
  const Operand below = combine(op, clip(op, x, -FLT_MAX, 0), Binary::kMultiply, slopes);
  return {combine(op, clip(op, x, 0, FLT_MAX), Binary::kAdd, below)};
}

Operands translate_softmax(Operation& op) {
  const Operand& x = op.input(0);
  const bool takes_all_later_axes = op.operator_set() < 13;
  const int axis = x.shape().axis(op.integer("axis", takes_all_later_axes ? 1 : -1));
  const auto along = [&](const Operand& scores, int at) -> Operand {
    if (op.node().type == "Softmax")
      return op.add({"Softmax", {op.blob(scores)}, Block("softmax_param")("axis", at, 1)});
    // The logarithm of a softmax would be infinite for scores far below the best.
    const Operand best = reduce(op, scores, Reduction::kMaximum, {at});
    const Operand shifted = combine(op, scores, Binary::kSubtract, best);
    const Operand sum = reduce(op, function_of(op, "Exp", shifted), Reduction::kSum, {at});
    return combine(op, shifted, Binary::kSubtract, function_of(op, "Log", sum));
  };
  if (takes_all_later_axes && x.shape().count(axis + 1, x.rank()) > 1)
    return {reshape(op, along(replace_axes(op, x, axis, x.rank() - axis, {-1}), axis), x.shape())};
  if (!is_channels_last(x)) return {along(x, axis)};
  return {channels_last(op, along(channels_first(op, x), static_cast<int>(kToChannelsLast[axis])))};
}

Operands translate_dropout(Operation& op) {
  op.ignore({"seed", "is_test"});
  const std::optional<Constant> ratio = op.argument("ratio", 1);
  if (ratio && ratio->count() != 1) fail("its ratio must be one number");
  if (op.input(0).constant || (ratio && (*ratio)[0] == 0)) return {op.input(0)};
  return {op.add({"Dropout",
                  {op.input(0).blob},
                  Block("dropout_param")("dropout_ratio", ratio ? (*ratio)[0] : 0.5)})};
}

}  // namespace

Operand function_of(Operation& op, const std::string& name, const Operand& x) {
  return evaluate(op, plain_functions().at(name), x);
}

Operand power(Operation& op, const Operand& x, double exponent, double scale, double shift) {
  if (exponent == 1 && scale == 1 && shift == 0) return x;
  const Function f{
      "Power", [=](double value) { return std::pow(scale * value + shift, exponent); },
      Block("power_param")("power", exponent, 1)("scale", scale, 1)("shift", shift, 0)};
  return evaluate(op, f, x);
}

Operand clip(Operation& op, const Operand& x, double low, double high) {
  high = std::min<double>(high, FLT_MAX);
  low = std::min(std::max<double>(low, -FLT_MAX), high);
  if (low == -FLT_MAX && high == FLT_MAX) return x;
  if (low == 0 && high == FLT_MAX) return evaluate(op, relu(0), x);
  const auto at = [=](double value) { return std::min(std::max(value, low), high); };
  if (low == 0 && high == 6) return evaluate(op, {"ReLU6", at}, x);
  return evaluate(op, {"Clip", at, Block("clip_param")("min", low)("max", high)}, x);
}

Operand exceeds(Operation& op, const Operand& x, double threshold) {
  const Function f{"Threshold", [=](double value) { return value > threshold ? 1 : 0; },
                   Block("threshold_param")("threshold", threshold, 0)};
  return evaluate(op, f, x);
}

Blob as_one_activation(Operation& op, Blob y) {
  std::vector<Blob> earlier = y.layer->bottoms;  // the nearest come first
  for (std::size_t i = 0; i < earlier.size() && i <= kLongestSpelling; ++i) {
    const Blob x = earlier[i];
    if (const std::optional<Function> f = activation_between(x, y)) return evaluate(op, *f, x).blob;
    if (!x.layer->formula) continue;
    for (const Blob& bottom : x.layer->bottoms) {
      if (std::ranges::count(earlier, bottom) == 0) earlier.push_back(bottom);
    }
  }
  return y;
}

Operators activation_operators() {
  const auto applying = [](const auto& function) -> Translate {
    return [=](Operation& op) -> Operands { return {evaluate(op, function(op), op.input(0))}; };
  };
  const auto raising = [](double exponent, double scale, double shift) -> Translate {
    return
        [=](Operation& op) -> Operands { return {power(op, op.input(0), exponent, scale, shift)}; };
  };
  Operators operators{
      {"Clip", translate_clip},
      {"PRelu", translate_prelu},
      {"Softmax", translate_softmax},
      {"LogSoftmax", translate_softmax},
      {"Dropout", translate_dropout},
      {"Sqrt", raising(0.5, 1, 0)},
      {"Reciprocal", raising(-1, 1, 0)},
      {"Neg", raising(1, -1, 0)},
      {"Not", raising(1, -1, 1)},
      {"LeakyRelu", applying([](Operation& op) { return relu(op.real("alpha", 0.01)); })},
      {"Elu", applying([](Operation& op) { return elu(op.real("alpha", 1)); })},
      {"Swish", applying([](Operation& op) { return swish(op.real("alpha", 1)); })},
      {"Gelu", applying([](Operation& op) { return gelu(op.text("approximate", "") == "tanh"); })},
      {"HardSigmoid", applying([](Operation& op) {
         return hard_sigmoid(op.real("alpha", 0.2), op.real("beta", 0.5));
       })},
      {"Selu",
       [](Operation& op) -> Operands {
         const Operand y = evaluate(op, elu(op.real("alpha", 1.6732632423543772)), op.input(0));
         return {affine(op, y, op.real("gamma", 1.0507009873554805), 0)};
       }},
      {"Celu",
       [](Operation& op) -> Operands {
         const double alpha = op.real("alpha", 1);
         if (!(alpha > 0)) refuse("its alpha must be above 0");
         return {affine(op, evaluate(op, elu(1), affine(op, op.input(0), 1 / alpha, 0)), alpha, 0)};
       }},
      {"Softsign",
       [](Operation& op) -> Operands {
         const Operand divisor = affine(op, function_of(op, "Abs", op.input(0)), 1, 1);
         return {combine(op, op.input(0), Binary::kDivide, divisor)};
       }},
      {"Sign",
       [](Operation& op) -> Operands {
         const Operand below = exceeds(op, affine(op, op.input(0), -1, 0), 0);
         return {combine(op, exceeds(op, op.input(0), 0), Binary::kSubtract, below)};
       }},
      {"ThresholdedRelu", [](Operation& op) -> Operands {
         const Operand gate = exceeds(op, op.input(0), op.real("alpha", 1));
         return {combine(op, op.input(0), Binary::kMultiply, gate)};
       }}};
  for (const auto& [name, function] : plain_functions())
    operators[name] = applying([f = function](Operation& /*op*/) { return f; });
  return operators;
}

}  // namespace caffe::importer
