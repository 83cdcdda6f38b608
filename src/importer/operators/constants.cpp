// Operators that make constants, or that only change a type.
#include <cmath>

#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

constexpr Index kBoolean = 9;  // ONNX's code for the type

Operands translate_constant(Operation& op) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (const Constant* value = op.numbers(name)) return {*value};
  }
  refuse("only dense tensors of numbers are supported");
}

Operands translate_constant_of_shape(Operation& op) {
  const Constant* value = op.numbers("value");
  if (value != nullptr && value->count() != 1) fail("its value must be one number");
  op.constant(0, "shape");
  return {(value != nullptr ? *value : Constant::real(0)).reshaped(Shape(*op.list("shape", 0)))};
}

Operands translate_shape(Operation& op) {
  const Shape& shape = op.input(0, Operand::Stand::kForPoolingIndices).shape();
  const auto position = [&](const char* name, Index otherwise) {
    const Index axis = op.integer(name, otherwise);
    return static_cast<int>(
        std::clamp<Index>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank()));
  };
  const int first = position("start", 0);
  return {Constant::list(shape.slice(first, max(first, position("end", shape.rank()))).sizes())};
}

Operands translate_range(Operation& op) {
  const auto number = [&](std::size_t i) {
    if (op.constant(i, "range").count() != 1) fail("its inputs must be single numbers");
    return *op.input(i).scalar();
  };
  const double start = number(0);
  const double step = number(2);
  if (step == 0) fail("its step is 0");
  const Shape shape{max<Index>(0, to_index(std::ceil((number(1) - start) / step)))};
  return {op.generate(shape, op.input(0).is_integer,
                      [&](Index i) { return start + static_cast<double>(i) * step; })};
}

Operand cast(Operation& op, const Operand& x, bool to_integer) {
  op.ignore({"saturate", "round_mode"});  // for floats of 8 bits
  if (x.is_integer == to_integer) return x;
  if (x.constant) {
    const Shape stored = x.constant->is_uniform() ? Shape() : x.shape();
    return op.generate(stored, to_integer, [&](Index i) { return (*x.constant)[i]; })
        .reshaped(x.shape());
  }
  Operand result(x.blob, to_integer);
  if (to_integer) result.stands = Operand::Stand::kForTruncation;
  return result;
}

Operands translate_cast(Operation& op) {
  const Index type = op.integer("to");
  const Operand& x = op.input(0);
  if (type != kBoolean) return {cast(op, x, is_integer_type(type))};
  const Operand is_set = exceeds(op, function_of(op, "Abs", x), 0);
  return {is_set.constant ? cast(op, is_set, true) : Operand(is_set.blob, true)};
}

}  // namespace

Operators constant_operators() {
  return {
      {"Constant", translate_constant},
      {"ConstantOfShape", translate_constant_of_shape},
      {"Shape", translate_shape},
      {"Range", translate_range},
      {"Cast", translate_cast},
      {"CastLike",
       [](Operation& op) -> Operands { return {cast(op, op.input(0), op.input(1).is_integer)}; }},
      {"Size",
       [](Operation& op) -> Operands {
         return {Constant({}, Indices{op.input(0).shape().count()})};
       }},
      {"Identity", [](Operation& op) -> Operands { return {op.input(0)}; }}};
}

}  // namespace caffe::importer
