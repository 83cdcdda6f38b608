// Operators that pick or replace entries by their indices.
#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

constexpr Index kMostRuns = 4096;
constexpr Index kMostRunsOfSamples = 16;

// The indices as ranges, each of evenly spaced ones.
std::vector<Range> runs_of(const Indices& indices, int axis) {
  std::vector<Range> runs;
  for (std::size_t i = 0; i < indices.size();) {
    const Index first = indices[i++];
    const Index step = i < indices.size() && indices[i] > first ? indices[i] - first : 1;
    while (i < indices.size() && indices[i] == indices[i - 1] + step) ++i;
    runs.push_back({axis, first, indices[i - 1] + 1, step});
  }
  return runs;
}

// The entries of one axis, in the given order.
Operand take(Operation& op, const Operand& x, int axis, const Indices& indices) {
  const Index count = std::ssize(indices);
  if (x.constant) {
    const Index size = x.shape()[axis];
    const Index inner = x.shape().count(axis + 1, x.rank());
    return op.generate(x.shape().with(axis, count), x.is_integer, [&](Index i) {
      return (
          *x.constant)[(i / inner / count * size + indices[i / inner % count]) * inner + i % inner];
    });
  }
  const std::vector<Range> runs = runs_of(indices, axis);
  if (axis == 0 && std::ssize(runs) > kMostRunsOfSamples && x.shape()[0] <= 1 << 24)
    return {op.add({"BatchReindex", {x.blob, op.blob(Constant::list(indices))}}), x.is_integer};
  if (runs.empty() || std::ssize(runs) > kMostRuns)
    refuse("its indices must form from 1 to ", kMostRuns, " evenly spaced runs");
  Operands parts;
  for (const Range& run : runs) parts.push_back(slice(op, x, {run}));
  return concatenate(op, parts, axis);
}

Operand look_up(Operation& op, const Operand& table, const Operand& indices) {
  if (table.constant && table.rank() == 2) {
    LayerPlan layer{
        "Embed",
        {indices.blob},
        Block("embed_param")("input_dim", table.shape()[0])("num_output", table.shape()[1])};
    set_weights(layer, *table.constant, std::nullopt);
    return op.add(std::move(layer));
  }
  const Operand list = replace_axes(op, indices, 0, indices.rank(), {indices.rank() > 0 ? -1 : 1});
  const Blob rows = op.add({"BatchReindex", {op.blob(table), list.blob}});
  return replace_axes(op, {rows, table.is_integer}, 0, 1, indices.shape().sizes());
}

Operands translate_gather(Operation& op) {
  const Operand& x = op.input(0);
  const int axis = x.shape().axis(op.integer("axis", 0));
  const Operand& given = op.input(1, Operand::Stand::kForTruncation);
  if (!given.constant && axis == 0) return {look_up(op, x, given)};
  Indices indices = *op.list("indices", 1);
  if (given.rank() == 0) {
    checked_index(indices[0], x.shape()[axis]);  // it stays counted from its own end
    const Index end = indices[0] == -1 ? Range::kOpen : indices[0] + 1;
    return {squeeze(op, slice(op, x, {{axis, indices[0], end}}), {axis})};
  }
  for (Index& index : indices) index = checked_index(index, x.shape()[axis]);
  return {replace_axes(op, take(op, x, axis, indices), axis, 1, given.shape().sizes())};
}

// Tuples that index the first axes of input 0, as rows of it with those axes merged.
struct Tuples {
  explicit Tuples(Operation& op) : shape(op.constant(1, "indices").shape()) {
    const Shape& x = op.input(0).shape();
    const Index length = shape[shape.axis(-1)];
    if (length < 1 || length > x.rank()) fail("indices of shape ", shape, " do not fit ", x);
    axes = static_cast<int>(length);
    shape = shape.slice(0, shape.rank() - 1);
    const Indices entries = *op.list("indices", 1);
    rows.resize(shape.count());
    for (int i = 0; i < std::ssize(entries); ++i)
      rows[i / axes] = rows[i / axes] * x[i % axes] + checked_index(entries[i], x[i % axes]);
  }

  Shape shape;
  int axes;
  Indices rows;
};

Operands translate_gather_tuples(Operation& op) {
  if (op.integer("batch_dims", 0) != 0) refuse("batch_dims is not supported");
  const Tuples tuples(op);
  const Operand rows = replace_axes(op, op.input(0), 0, tuples.axes, {-1});
  return {replace_axes(op, take(op, rows, 0, tuples.rows), 0, 1, tuples.shape.sizes())};
}

// The range along one axis that the tuples fill, in order, if they take all of the other axes.
std::optional<Range> as_range(const Tuples& tuples, const Shape& x) {
  const Index count = std::ssize(tuples.rows);
  for (int axis = 0; axis < tuples.axes && count > 0; ++axis) {
    const Index inner = x.count(axis + 1, tuples.axes);
    const Index run = count / x.count(0, axis);
    const Index first = tuples.rows[0];
    bool fits = run * x.count(0, axis) == count && run % inner == 0 && first % inner == 0 &&
                first + run <= x[axis] * inner;
    for (Index i = 0; fits && i < count; ++i)
      fits = tuples.rows[i] == i / run * x[axis] * inner + first + i % run;
    if (fits) return Range{axis, first / inner, (first + run) / inner};
  }
  return std::nullopt;
}

// Each row comes either from the old ones or from the new ones, which are put behind them.
Operands translate_scatter_tuples(Operation& op) {
  if (op.text("reduction", "none") != "none") refuse("it can only replace values");
  if (const std::optional<Operand> y = as_unpooling(op)) return {*y};
  const Tuples tuples(op);
  const Operand& x = op.input(0);
  const Operand& updates = op.input(2);
  if (updates.rank() < tuples.shape.rank() ||
      updates.shape().slice(0, tuples.shape.rank()) != tuples.shape)
    fail("updates of shape ", updates.shape(), " do not fit its indices");
  if (const std::optional<Range> range = as_range(tuples, x.shape())) {
    const auto axis = static_cast<int>(range->axis);
    const Shape shape = x.shape().with(axis, range->end - range->begin);
    if (shape.count() != updates.shape().count())
      fail("updates of shape ", updates.shape(), " do not fit ", x.shape());
    return {concatenate(op,
                        {slice(op, x, {{axis, 0, range->begin}}), reshape(op, updates, shape),
                         slice(op, x, {{axis, range->end}})},
                        axis)};
  }
  const Operand old_rows = replace_axes(op, x, 0, tuples.axes, {-1});
  const Operand new_rows = replace_axes(op, updates, 0, tuples.shape.rank(), {-1});
  const Index count = old_rows.shape()[0];
  op.spend(count);
  Indices sources = counting(0, count);
  for (Index i = 0; i < std::ssize(tuples.rows); ++i) sources[tuples.rows[i]] = count + i;
  const Operand rows = take(op, concatenate(op, {old_rows, new_rows}, 0), 0, sources);
  return {replace_axes(op, rows, 0, 1, x.shape().slice(0, tuples.axes).sizes())};
}

Operands translate_compress(Operation& op) {
  if (op.integer("axis", -1) != 0) refuse("only samples can be selected, along axis 0");
  return {op.add({"Filter", {op.blob(op.input(0)), op.blob(op.input(1))}})};
}

}  // namespace

Operators indexing_operators() {
  return {{"Gather", translate_gather},
          {"GatherND", translate_gather_tuples},
          {"ScatterND", translate_scatter_tuples},
          {"Compress", translate_compress}};
}

}  // namespace caffe::importer
