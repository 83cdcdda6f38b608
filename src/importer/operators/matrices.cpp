// Matrix products.
#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

Operand transposed(Operation& op, const Operand& x) { return permute(op, x, {1, 0}); }

// `weights` is outputs x inputs if `is_transposed`. They keep their order if they are quantized or
// shared, and else get the order that every Caffe's importers expect.
Operand apply_weights(Operation& op, Operand x, Constant weights, bool is_transposed,
                      const std::optional<Constant>& bias = std::nullopt) {
  const Index inputs = weights.shape()[is_transposed ? 1 : 0];
  const Index outputs = weights.shape()[is_transposed ? 0 : 1];
  if (x.shape()[x.rank() - 1] != inputs)
    fail("weights of shape ", weights.shape(), " do not fit an input of shape ", x.shape());
  LayerPlan layer{.shared_name = concat(op.node().inputs[1], is_transposed ? "" : "/transposed")};
  if (!is_transposed && (weights.quantization.empty() || is_channels_last(x))) {
    weights = *transposed(op, weights).constant;
    is_transposed = true;
  }
  if (is_channels_last(x)) {
    layer.type = "Convolution";
    layer.bottoms = {x.blob.bottom()};
    layer.block = Block("convolution_param")("num_output", outputs)("kernel_size", 1);
    set_weights(layer, weights.reshaped({outputs, inputs, 1, 1}), bias);
    return channels_last(op, op.add(std::move(layer)));
  }
  const int axis = x.rank() - 1;
  if (axis == 1 && x.blob.is("Flatten") && x.blob.settings("flatten_param").integer("axis") == 1)
    x = x.blob.bottom();  // the layer flattens by itself
  layer.type = "InnerProduct";
  layer.bottoms = {x.blob};
  layer.block = Block("inner_product_param")("num_output", outputs)("axis", axis, 1)(
      "transpose", !is_transposed, false);
  set_weights(layer, weights, bias);
  return op.add(std::move(layer));
}

Constant fold_product(Operation& op, const Constant& a, const Constant& b) {
  const Index depth = b.shape()[0];
  const Index columns = b.shape()[1];
  if (a.shape()[1] != depth)
    fail("matrices of ", a.shape(), " and ", b.shape(), " have no product");
  return op.generate({a.shape()[0], columns}, a.is_integer(), [&](Index i) {
    double sum = 0;
    for (Index k = 0; k < depth; ++k)
      sum += a[i / columns * depth + k] * b[k * columns + i % columns];
    return sum;
  });
}

Operand multiply(Operation& op, const Operand& a, const Operand& b) {
  constexpr Index kLargestFolded = 1 << 12;  // larger constants are multiplied when the net runs
  if (a.rank() == 0 || b.rank() == 0) fail("it cannot multiply a scalar");
  if (a.rank() == 1) {
    const Operand y = multiply(op, replace_axes(op, a, 0, 0, {1}), b);
    return squeeze(op, y, {b.rank() == 1 ? 0 : y.rank() - 2});
  }
  if (b.rank() == 1) {
    const Operand y = multiply(op, a, replace_axes(op, b, 1, 0, {1}));
    return squeeze(op, y, {y.rank() - 1});
  }
  if (b.constant && b.rank() == 2) {
    if (!a.constant) return apply_weights(op, a, *b.constant, false);
    if (a.rank() == 2 && max(a.shape().count(), b.shape().count()) <= kLargestFolded)
      return fold_product(op, *a.constant, *b.constant);
  }
  return op.add({"MatMul", {op.blob(a), op.blob(b)}});
}

Operands translate_gemm(Operation& op) {
  op.ignore({"broadcast"});
  const Operand& b = op.input(1);
  if (op.input(0).rank() < 1 || b.rank() != 2 || (op.flag("transA") && op.input(0).rank() != 2))
    fail("it needs two matrices, but has ", op.input(0).shape(), " and ", b.shape());
  const Operand a = op.flag("transA") ? transposed(op, op.input(0)) : op.input(0);
  const bool is_transposed = op.flag("transB");
  const double alpha = op.real("alpha", 1);
  const double beta = op.real("beta", 1);
  std::optional<Operand> addend;
  if (op.has(2) && beta != 0) addend = affine(op, op.input(2), beta, 0);

  const bool is_layer = b.constant && !a.constant;
  const Shape row{1, b.shape()[is_transposed ? 0 : 1]};
  if (is_layer && alpha == 1 && addend && addend->constant && with_rank(addend->shape(), 2) == row)
    return {apply_weights(op, a, *b.constant, is_transposed, addend->constant->reshaped({row[1]}))};
  const Operand product = is_layer ? apply_weights(op, a, *b.constant, is_transposed)
                                   : multiply(op, a, is_transposed ? transposed(op, b) : b);
  const Operand scaled = affine(op, product, alpha, 0);
  return {addend ? combine(op, scaled, Binary::kAdd, *addend) : scaled};
}

// A tensor with a letter for each axis.
struct Term {
  Indices axes(const std::string& wanted) const {
    Indices positions;
    for (const char letter : wanted) positions.push_back(static_cast<Index>(letters.find(letter)));
    return positions;
  }
  Indices sizes(const std::string& wanted) const {
    Indices result = axes(wanted);
    for (Index& entry : result) entry = values.shape().sizes()[entry];
    return result;
  }

  Operand values;
  std::string letters;
};

// The letters of `all` that `others` has, or else those that it lacks.
std::string among(std::string all, const std::string& others, bool present = true) {
  std::erase_if(all,
                [&](char letter) { return (others.find(letter) != std::string::npos) != present; });
  return all;
}

Term sum_over_the_rest(Operation& op, const Term& x, const std::string& kept) {
  const Indices axes = x.axes(among(x.letters, kept, false));
  return {squeeze(op, reduce(op, x.values, Reduction::kSum, axes), axes), among(x.letters, kept)};
}

// One batched matrix product, which sums over the letters that both have and that are not kept.
Term contract(Operation& op, Term a, Term b, const std::string& kept) {
  a = sum_over_the_rest(op, a, kept + b.letters);
  b = sum_over_the_rest(op, b, kept + a.letters);
  const std::string shared = among(a.letters, b.letters);
  const std::string batch = among(shared, kept);
  const std::string summed = among(shared, kept, false);
  const std::string rows = among(a.letters, shared, false);
  const std::string columns = among(b.letters, shared, false);
  const auto first = static_cast<int>(batch.size());
  const auto matrices = [&](const Term& x, const std::string& down, const std::string& across) {
    Operand y = permute(op, x.values, x.axes(batch + down + across));
    y = replace_axes(op, y, first, static_cast<int>(down.size()), {down.empty() ? 1 : -1});
    return replace_axes(op, y, first + 1, static_cast<int>(across.size()),
                        {across.empty() ? 1 : -1});
  };
  Operand y = multiply(op, matrices(a, rows, summed), matrices(b, summed, columns));
  y = replace_axes(op, y, first + 1, 1, b.sizes(columns));
  return {replace_axes(op, y, first, 1, a.sizes(rows)), batch + rows + columns};
}

Operands translate_einsum(Operation& op) {
  std::string equation = op.text("equation", "");
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos || equation.find('.') != std::string::npos)
    refuse("its equation must name its result's axes, and have no ellipsis");
  std::vector<std::string> terms = split(equation.substr(0, arrow), ',');
  const Operands inputs = op.inputs();
  const std::string result = equation.substr(arrow + 2);
  if (terms.size() != inputs.size() || among(result, join(terms, "")) != result)
    fail("its equation does not fit its inputs");
  terms.push_back(result);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i < inputs.size() && std::ssize(terms[i]) != inputs[i].rank())
      fail("its equation does not fit an input of shape ", inputs[i].shape());
    if (std::set(terms[i].begin(), terms[i].end()).size() != terms[i].size())
      refuse("diagonals are not supported");
  }
  Term y{inputs[0], terms[0]};
  for (std::size_t i = 1; i < inputs.size(); ++i)
    y = contract(op, y, {inputs[i], terms[i]}, join(std::span(terms).subspan(i + 1), ""));
  y = sum_over_the_rest(op, y, result);
  return {permute(op, y.values, y.axes(result))};
}

}  // namespace

Operators matrix_operators() {
  return {{"Gemm", translate_gemm},
          {"Einsum", translate_einsum},
          {"MatMul",
           [](Operation& op) -> Operands { return {multiply(op, op.input(0), op.input(1))}; }}};
}

}  // namespace caffe::importer
