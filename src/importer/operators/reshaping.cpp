// Operators that give the same values another shape or order.
//
// A model's Reshape lists every size, which would tie the net to one batch and image size. So only
// the runs of axes that change are rewritten, each by a layer of its own.
#include <algorithm>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

// A size when the inputs have their first size, and when they have their other.
struct Extent {
  bool varies() const { return here != there; }
  Extent operator*(Extent other) const { return {here * other.here, there * other.there}; }
  bool operator==(const Extent&) const = default;

  Index here = 1, there = 1;
};
using Extents = std::vector<Extent>;

Extents extents(const Shape& here, const Shape& there) {
  Extents result(here.rank());
  for (int axis = 0; axis < here.rank(); ++axis) result[axis] = {here[axis], there[axis]};
  return result;
}

// `count` axes from `first` on become `sizes`.
struct Regrouping {
  int first, count;
  Extents sizes;
  int position = 0;  ///< of those, in the result
};

// The shortest runs of axes that hold as many values before as after.
std::vector<Regrouping> regroupings(Extents from, Extents to) {
  // Axis 0 is never passed over from the right, since a batch of 1 only looks like any other 1.
  while (from.size() > 1 && to.size() > 1 && from.back() == to.back()) {
    from.pop_back();
    to.pop_back();
  }
  std::vector<Regrouping> runs;
  std::size_t i = 0;
  for (std::size_t j = 0; i < from.size() && j < to.size();) {
    Regrouping& run =
        runs.emplace_back(Regrouping{static_cast<int>(i), 1, {to[j]}, static_cast<int>(j)});
    for (Extent before = from[i++], after = to[j++]; before != after;) {
      if (i < from.size() && (j == to.size() || before.here <= after.here)) {
        before = before * from[i++];
      } else {
        after = after * run.sizes.emplace_back(to.at(j++));
      }
    }
    if (i == from.size() || j == to.size()) {  // only sizes of 1 are left
      run.sizes.insert(run.sizes.end(), to.begin() + static_cast<Index>(j), to.end());
      i = from.size();
    }
    run.count = static_cast<int>(i) - run.first;
  }
  if (runs.empty()) runs.push_back({0, static_cast<int>(from.size()), to});
  return runs;
}

// One size of a run is left for the layer to work out: the only one, or one that follows the input,
// or the one that the model leaves free.
Indices written_sizes(const Regrouping& run, bool knows_what_varies, int free_axis) {
  Indices sizes;
  for (const Extent& size : run.sizes) sizes.push_back(size.here);
  const auto is_large = [](Extent size) { return size != Extent(); };
  const auto position = [&](auto test) {
    return std::ranges::count_if(run.sizes, test) == 1
               ? std::ranges::find_if(run.sizes, test) - run.sizes.begin()
               : -1;
  };
  Index free = position(&Extent::varies);
  if (free < 0 && !sizes.empty() && (sizes.size() == 1 || (run.first == 0 && !knows_what_varies)))
    free = 0;
  if (free < 0) free = position(is_large);
  if (free < 0 && free_axis < run.position + std::ssize(sizes)) free = free_axis - run.position;
  if (free >= 0) sizes[free] = -1;
  return sizes;
}

// The blob of this shape that `x` is just another view of.
std::optional<Blob> viewed(Blob x, const Shape& shape) {
  while (x.shape() != shape && is_view(x)) x = x.bottom();
  return x.shape() == shape ? std::optional(x) : std::nullopt;
}

// What `y`, a view of `x`, would be for a larger batch. The samples stay at their place in memory,
// and go to an axis there that has their number, or else to the axis that starts there.
std::optional<Shape> with_more_samples(Blob x, const Shape& y, Index samples) {
  const Shape& here = x.shape();
  const Shape there = x.other_shape().value_or(here);
  const auto axis = static_cast<int>(std::ranges::mismatch(here.sizes(), there.sizes()).in1 -
                                     here.sizes().begin());
  if (here.rank() != there.rank() || axis == here.rank() || y.rank() == 0 ||
      here.with(axis, there[axis]) != there || there[axis] % here[axis] != 0)
    return std::nullopt;
  const auto grown = [&](int j) { return y.with(j, y[j] * (there[axis] / here[axis])); };
  const Index outer = here.count(0, axis);
  for (int k = 0; k < y.rank() && y.count(0, k + 1) <= outer * here[axis]; ++k) {
    if (y[k] == samples && y.count(0, k) >= outer) return grown(k);
  }
  int j = 0;
  while (j + 1 < y.rank() && y.count(0, j + 1) <= outer) ++j;
  // The last axis holds features, so rows of a matrix take the samples from behind.
  return grown(j > 0 && j == y.rank() - 1 && y.count(0, j) == outer ? j - 1 : j);
}

// Layers that models spell as a reshape, one operator, and a reshape back to `shape`.
std::optional<Blob> as_grouped_layer(Operation& op, Blob y, const Shape& shape) {
  if (shape.rank() < 3 || y.shape().rank() < 3 || !(y.is("Permute") || y.is("GroupNorm")))
    return std::nullopt;
  const Shape& grouped = y.bottom().shape();
  const std::optional<Blob> x = viewed(y.bottom(), shape);
  if (!x || grouped[0] != shape[0] || shape[1] % grouped[1] != 0) return std::nullopt;
  if (y.is("GroupNorm")) {
    const Settings norm = y.settings("group_norm_param");
    if (!y.layer->blobs.empty() || norm.integer("group") != 0) return std::nullopt;
    return op.add({"GroupNorm",
                   {*x},
                   Block("group_norm_param")("group", grouped[1])("eps", norm.number("eps"))(
                       "scale_bias", false)});
  }
  Indices exchange = counting(0, grouped.rank());
  std::swap(exchange[1], exchange[2]);
  if (shape.rank() != 4 || grouped.count(1, 3) != shape[1] || permutation_of(y) != exchange)
    return std::nullopt;
  return op.add({"ShuffleChannel", {*x}, Block("shuffle_channel_param")("group", grouped[1])});
}

Operands translate_reshape(Operation& op) {
  const Operand& x = op.input(0, Operand::Stand::kForTruncation);
  Indices sizes = op.list("shape", 1).value_or(Indices{-2});
  const bool keeps_zeros = op.flag("allowzero");
  const std::string given = join(sizes, ", ");
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] == 0 && !keeps_zeros && axis < x.rank()) sizes[axis] = x.shape()[axis];
  }
  const auto free = std::ranges::find(sizes, -1);
  if (free != sizes.end()) {
    *free = 1;
    *free = x.shape().count() / max<Index>(1, Shape(sizes).count());
  }
  if (Shape(sizes).count() != x.shape().count())
    fail("a tensor of shape ", x.shape(), " cannot be given the sizes ", given);
  std::optional<Shape> other_shape;
  if (const Operand* other = op.other_output()) {
    other_shape = other->shape();
  } else if (!x.constant) {
    other_shape = with_more_samples(x.blob, Shape(sizes), op.draft().samples());
  }
  Operand y = reshape(op, x, Shape(sizes), other_shape, static_cast<int>(free - sizes.begin()));
  y.stands = x.stands;
  return {y};
}

Operands translate_flatten(Operation& op) {
  const Operand& x = op.input(0);
  const Index given = op.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : x.shape().axis(given);
  if (x.constant)
    return {x.constant->reshaped({x.shape().count(0, axis), x.shape().count(axis, x.rank())})};
  const Operand rows = replace_axes(op, x, axis, x.rank() - axis, {axis == x.rank() ? 1 : -1});
  return {replace_axes(op, rows, 0, axis, {axis == 0 ? 1 : -1})};
}

Operands translate_squeeze(Operation& op) {
  const Operand& x = op.input(0);
  Indices ones = counting(0, x.rank());
  std::erase_if(ones, [&](Index axis) { return x.shape().sizes()[axis] != 1; });
  const Indices axes = op.axes("axes", 1, x.rank()).value_or(Indices());
  return {squeeze(op, x, axes.empty() ? ones : axes)};
}

Operands translate_unsqueeze(Operation& op) {
  Operand x = op.input(0);
  const std::optional<Indices> given = op.list("axes", 1);
  if (!given) fail("its axes are missing");
  Indices axes = *op.axes("axes", 1, x.rank() + static_cast<int>(given->size()));
  std::ranges::sort(axes);
  for (const Index axis : axes) x = replace_axes(op, x, static_cast<int>(axis), 0, {1});
  return {x};
}

Operands translate_transpose(Operation& op) {
  const Operand& x = op.input(0);
  Indices reversed = counting(0, x.rank());
  std::ranges::reverse(reversed);
  const Indices order = op.axes("perm", SIZE_MAX, x.rank()).value_or(reversed);
  if (std::ssize(order) != x.rank()) fail("its perm does not list the axes of ", x.shape());
  return {permute(op, x, order)};
}

Operand repeat(Operation& op, const Operand& x, int axis, Index copies) {
  if (copies == 1) return x;
  if (!x.constant)
    return {op.add({"Tile", {x.blob}, Block("tile_param")("axis", axis)("tiles", copies)}),
            x.is_integer};
  const Operand single = replace_axes(op, x, axis, 0, {1});
  const Operand several = expand(op, single, single.shape().with(axis, copies));
  return several.constant->reshaped(x.shape().with(axis, several.shape().count(axis, axis + 2)));
}

Operands translate_tile(Operation& op) {
  Operand x = op.input(0);
  const Indices copies = op.list("repeats", 1).value_or(Indices());
  if (std::ssize(copies) != x.rank()) fail("its repeats do not match the axes of ", x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) x = repeat(op, x, axis, copies[axis]);
  return {x};
}

}  // namespace

Operand replace_axes(Operation& op, const Operand& x, int first, int count, const Indices& sizes) {
  const Shape& shape = x.shape();
  Indices result = shape.slice(0, first).sizes();
  Indices known = sizes;
  std::erase(known, -1);
  for (const Index size : sizes)
    result.push_back(size >= 0 ? size : shape.count(first, first + count) / Shape(known).count());
  result.insert(result.end(), shape.sizes().begin() + first + count, shape.sizes().end());
  if (x.constant) return x.constant->reshaped(Shape(result));
  if (const auto same = viewed(x.blob, Shape(result))) return {*same, x.is_integer};

  const bool to_end = first + count == shape.rank();
  if (count > 0 && sizes == Indices{-1}) {
    const Block block = Block("flatten_param")("axis", first, 1);
    return {
        op.add(
            {"Flatten", {x.blob}, Block(block)("end_axis", to_end ? -1 : first + count - 1, -1)}),
        x.is_integer};
  }
  return {op.add({"Reshape",
                  {x.blob},
                  Block("reshape_param")(Block("shape")("dim", sizes))("axis", first, 0)(
                      "num_axes", to_end ? -1 : count, -1)}),
          x.is_integer};
}

Operand reshape(Operation& op, const Operand& x, const Shape& shape,
                const std::optional<Shape>& other_shape, int free_axis) {
  if (x.constant) return x.constant->reshaped(shape);
  const std::optional<Shape>& other = x.blob.other_shape();
  const bool has_other = other && other_shape && other->count() == other_shape->count() &&
                         other_shape->rank() == shape.rank() && *other != x.shape();
  if (const auto same = viewed(x.blob, shape)) return {*same, x.is_integer};
  if (const auto grouped = as_grouped_layer(op, x.blob, shape)) return {*grouped, x.is_integer};

  std::vector<Regrouping> runs = regroupings(extents(x.shape(), has_other ? *other : x.shape()),
                                             extents(shape, has_other ? *other_shape : shape));
  Operand y = x;
  std::ranges::reverse(runs);  // so that the earlier axes keep their numbers
  for (const Regrouping& run : runs)
    y = replace_axes(op, y, run.first, run.count, written_sizes(run, has_other, free_axis));
  return y;
}

Operand squeeze(Operation& op, Operand x, Indices axes) {
  std::ranges::sort(axes);
  while (!axes.empty()) {
    const auto end = static_cast<int>(axes.back()) + 1;
    int first = end;
    for (; !axes.empty() && axes.back() == first - 1; axes.pop_back()) --first;
    if (x.shape().count(first, end) != 1)
      fail("it removes an axis of ", x.shape(), " whose size is not 1");
    x = first == 0 || x.constant ? replace_axes(op, x, first, end - first, {})
                                 : replace_axes(op, x, first - 1, end - first + 1, {-1});
  }
  return x;
}

Operand permute(Operation& op, const Operand& x, const Indices& order) {
  const auto reordered = [&](const Indices& entries) {
    Indices result;
    for (const Index axis : order) result.push_back(entries[axis]);
    return result;
  };
  if (std::ranges::is_sorted(order)) return x;
  if (x.constant) {
    Strides strides(x.shape());
    strides.sizes = reordered(strides.sizes);
    strides.steps = reordered(strides.steps);
    return op.select(*x.constant, strides);
  }
  if (const Indices earlier = permutation_of(x); !earlier.empty())
    return permute(op, {x.blob.bottom(), x.is_integer}, reordered(earlier));
  return {op.add({"Permute", {x.blob}, Block("permute_param")("order", order)}), x.is_integer};
}

Operand expand(Operation& op, const Operand& x, const Shape& shape) {
  const Shape whole = broadcast(x.shape(), shape);
  if (x.constant) return whole == x.shape() ? x : op.select(*x.constant, {x.shape(), whole});
  Operand y = replace_axes(op, x, 0, 0, Indices(whole.rank() - x.rank(), 1));
  for (int axis = 0; axis < whole.rank(); ++axis)
    y = repeat(op, y, axis, whole[axis] / y.shape()[axis]);
  return y;
}

Operand along_each_axis(Operation& op, Operand x, const std::function<Blob(Blob, int)>& work) {
  for (int axis = 2; axis < x.rank(); ++axis) {
    const Indices before = x.shape().slice(1, axis).sizes();
    const Indices after = x.shape().slice(axis + 1, x.rank()).sizes();
    x = replace_axes(op, x, axis + 1, static_cast<int>(after.size()), {after.empty() ? 1 : -1});
    x = work(replace_axes(op, x, 1, axis - 1, {-1}).blob, axis);
    x = replace_axes(op, replace_axes(op, x, 3, 1, after), 1, 1, axis == 2 ? Indices{-1} : before);
  }
  return x;
}

Operators reshaping_operators() {
  return {{"Reshape", translate_reshape},
          {"Flatten", translate_flatten},
          {"Squeeze", translate_squeeze},
          {"Unsqueeze", translate_unsqueeze},
          {"Transpose", translate_transpose},
          {"Tile", translate_tile},
          {"Expand", [](Operation& op) -> Operands {
             op.constant(1, "shape");
             return {expand(op, op.input(0), Shape(*op.list("shape", 1)))};
           }}};
}

}  // namespace caffe::importer
