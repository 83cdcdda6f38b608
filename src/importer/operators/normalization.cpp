#include <algorithm>
#include <cfloat>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

// Input `i`, shaped to broadcast over the channels of input 0.
Operand per_channel(Operation& op, std::size_t i) {
  const Shape& x = op.input(0).shape();
  if (x.rank() < 2 || op.input(i).shape().count() != x[1])
    fail("a tensor of shape ", op.input(i).shape(), " does not fit the channels of ", x);
  Indices sizes(x.rank() - 1, 1);
  sizes[0] = x[1];
  return reshape(op, op.input(i), Shape(sizes));
}

Constant channel_values(Operation& op, std::size_t i, std::string_view what) {
  const Index channels = per_channel(op, i).shape()[0];
  return op.constant(i, what).reshaped({channels});
}

Operand normalize(Operation& op, const Operand& centred, const Operand& variance, double eps) {
  return combine(op, centred, Binary::kMultiply, power(op, variance, -0.5, 1, eps));
}

Operand standardize(Operation& op, const Operand& x, const Indices& axes, double eps) {
  const Operand centred = combine(op, x, Binary::kSubtract, reduce(op, x, Reduction::kMean, axes));
  return normalize(op, centred, reduce(op, power(op, centred, 2), Reduction::kMean, axes), eps);
}

Operands translate_batch_norm(Operation& op) {
  op.ignore({"is_test"});
  const Operand& x = op.input(0);
  if (!op.flag("spatial", true) && x.rank() > 2 && op.input(1).shape().count() != x.shape()[1])
    refuse("it has statistics for each pixel");
  const double eps = op.real("epsilon", 1e-5);
  const double momentum = op.real("momentum", 0.9);
  const bool trains = op.flag("training_mode") || op.gives(1);
  const bool is_stored = std::ranges::all_of(
      counting(1, 5), [&](Index i) { return op.input(i).constant.has_value(); });
  if (is_stored && !x.constant) {
    // The layer goes by the net's phase, whichever mode the model was exported in.
    return {op.add({.type = "BatchNorm",
                    .bottoms = {x.blob},
                    .block = Block("batch_norm_param")("scale_bias", true)("eps", eps)(
                        "moving_average_fraction", std::clamp(momentum, 0.0, 1.0)),
                    .blobs = {channel_values(op, 3, "mean"), channel_values(op, 4, "variance"),
                              Constant::real(1).reshaped({1}), channel_values(op, 1, "scale"),
                              channel_values(op, 2, "bias")}})};
  }
  // Weight standardization is exported as the batch statistics of the weights.
  const Operand scale = per_channel(op, 1);
  Indices others = counting(1, x.rank());
  others[0] = 0;
  const Operand y = trains ? standardize(op, x, others, eps)
                           : normalize(op, combine(op, x, Binary::kSubtract, per_channel(op, 3)),
                                       per_channel(op, 4), eps);
  return {combine(op, combine(op, y, Binary::kMultiply, scale), Binary::kAdd, per_channel(op, 2))};
}

// `groups` is 0 for a group for each channel.
Operands normalize_groups(Operation& op, Index groups) {
  op.ignore({"stash_type"});
  const Shape& x = op.input(0).shape();
  if (x.rank() < 3) fail("it needs spatial axes, and its input is ", x);
  if (groups < 0 || (groups > 0 && x[1] % groups != 0))
    fail("an input of shape ", x, " cannot be in ", groups, " groups");
  const auto values = [&](std::size_t i, const char* what) {
    const Constant& given = op.constant(i, what);
    if (groups == 0 || given.count() != groups) return channel_values(op, i, what);
    // In operator set 18, there is a value for each group.
    return op.generate({x[1]}, false, [&](Index c) { return given[c / (x[1] / groups)]; });
  };
  std::vector blobs{values(1, "scale"), values(2, "bias")};
  if (groups == 0 && blobs[0].is_all(1) && blobs[1].is_all(0)) blobs.clear();
  const Block block = Block("group_norm_param")("group", groups, 0)(
      "eps", op.real("epsilon", 1e-5))("scale_bias", !blobs.empty(), true);
  return {op.add({"GroupNorm", {op.blob(op.input(0))}, block, blobs})};
}

Operands translate_layer_norm(Operation& op) {
  op.ignore({"stash_type"});
  const Operand& x = op.input(0);
  const int axis = x.shape().axis(op.integer("axis", -1));
  const Shape covered = x.shape().slice(axis, x.rank());
  const auto values = [&](const Constant& given) {
    const Shape shape = with_rank(given.shape(), x.rank());
    if (shape.rank() > x.rank() || shape.count(0, axis) > 1)
      refuse("its scale or bias varies along axes that it does not normalize");
    return *expand(op, given.reshaped(shape.slice(axis, x.rank())), covered).constant;
  };
  const bool is_channels = axis == 3 && is_channels_last(x);
  const Blob y = op.add({"LayerNorm",
                         {is_channels ? x.blob.bottom() : op.blob(x)},
                         Block("layer_norm_param")("axis", is_channels ? 1 : axis)(
                             "num_axes", covered.rank(), 1)("eps", op.real("epsilon", 1e-5)),
                         {values(op.constant(1, "scale")),
                          values(op.has(2) ? op.constant(2, "bias") : Constant::real(0))}});
  const Operand result = is_channels ? channels_last(op, y) : y;
  if (op.node().outputs.size() == 1) return {result};
  const Indices axes = counting(axis, x.rank());
  const Operand mean = reduce(op, x, Reduction::kMean, axes);
  const Operand squares = power(op, combine(op, x, Binary::kSubtract, mean), 2);
  return {
      result, mean,
      power(op, reduce(op, squares, Reduction::kMean, axes), -0.5, 1, op.real("epsilon", 1e-5))};
}

Operands translate_local_response(Operation& op) {
  const Index size = op.integer("size");
  if (size % 2 == 0 || op.input(0).rank() != 4) refuse("it needs images, and an odd size");
  return {op.add({"LRN",
                  {op.blob(op.input(0))},
                  Block("lrn_param")("local_size", size)("alpha", op.real("alpha", 1e-4))(
                      "beta", op.real("beta", 0.75))("k", op.real("bias", 1), 1)})};
}

Operands translate_unit_length(Operation& op) {
  const Operand& x = op.input(0);
  const Indices axes{x.shape().axis(op.integer("axis", -1))};
  const Index p = op.integer("p", 2);
  if (p != 1 && p != 2) fail("its p is ", p, "; it must be 1 or 2");
  const Operand terms = p == 1 ? function_of(op, "Abs", x) : power(op, x, 2);
  const Operand sum = reduce(op, terms, Reduction::kSum, axes);
  const Operand safe = clip(op, sum, FLT_MIN, FLT_MAX);  // zeros stay zeros
  return {combine(op, x, Binary::kMultiply, power(op, safe, -1 / static_cast<double>(p)))};
}

Operands translate_root_mean_square(Operation& op) {
  op.ignore({"stash_type"});
  const Operand& x = op.input(0);
  const Indices axes = counting(x.shape().axis(op.integer("axis", -1)), x.rank());
  const Operand mean_square = reduce(op, power(op, x, 2), Reduction::kMean, axes);
  return {combine(op, normalize(op, x, mean_square, op.real("epsilon", 1e-5)), Binary::kMultiply,
                  op.input(1))};
}

}  // namespace

Operators normalization_operators() {
  return {{"BatchNormalization", translate_batch_norm},
          {"InstanceNormalization", [](Operation& op) { return normalize_groups(op, 0); }},
          {"GroupNormalization",
           [](Operation& op) { return normalize_groups(op, op.integer("num_groups")); }},
          {"LayerNormalization", translate_layer_norm},
          {"RMSNormalization", translate_root_mean_square},
          {"LRN", translate_local_response},
          {"LpNormalization", translate_unit_length}};
}

}  // namespace caffe::importer
