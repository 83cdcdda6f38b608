// Operators that take parts of tensors, or join them.
#include <algorithm>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

// The positions that a range takes along an axis.
struct Positions {
  Positions(const Range& range, Index size) {
    if (range.step == 0) fail("its step is 0");
    const bool forwards = range.step > 0;
    const auto place = [&](Index position, Index least) {
      return std::clamp(position < 0 ? position + size : position, least,
                        max(least, forwards ? size : size - 1));
    };
    first = place(range.begin, 0);
    const Index span = forwards ? place(range.end, 0) - first : first - place(range.end, -1);
    count = span > 0 && size > 0 ? divide_up(span, std::abs(range.step)) : 0;
  }

  Index first, count;
};

// A position that a model computes from the size is written from the end, if it keeps its distance.
Index from_either_end(Index position, Index size, Index other_position, Index other_size) {
  if (position == other_position || position - size != other_position - other_size) return position;
  return position >= size ? Range::kOpen : position - size;
}

// A window at a fixed offset, whose size follows that of an earlier image.
std::optional<Blob> as_crop(Operation& op, const std::vector<Range>& ranges) {
  const Operand& x = op.input(0);
  const Operand* other = op.other_output();
  if (x.constant || x.rank() != 4 || other == nullptr || other->rank() != 4) return std::nullopt;
  Shape shape = x.shape();
  Indices offsets(2);
  for (const Range& range : ranges) {
    const auto axis = static_cast<int>(range.axis);
    if (axis < 2 || range.step != 1 || range.begin < 0) return std::nullopt;
    shape = shape.with(axis, Positions(range, shape[axis]).count);
    offsets[axis - 2] = range.begin;
  }
  const std::optional<Blob> reference = find_size_reference(op, shape, other->shape());
  if (!reference || shape.slice(2, 4) == other->shape().slice(2, 4)) return std::nullopt;
  return op.add({"Crop", {x.blob, *reference}, Block("crop_param")("offset", offsets)});
}

Operands translate_slice(Operation& op) {
  const Operand& x = op.input(0);
  const Indices begins = op.list("starts", 1).value_or(Indices());
  const Indices ends = op.list("ends", 2).value_or(Indices());
  const Indices axes = op.axes("axes", 3, x.rank()).value_or(counting(0, std::ssize(begins)));
  const Indices steps = op.list("steps", 4).value_or(Indices(begins.size(), 1));
  if (std::ssize(begins) > x.rank() || ends.size() != begins.size() ||
      axes.size() != begins.size() || steps.size() != begins.size())
    fail("its starts, ends, axes and steps do not match one another, or the shape ", x.shape());

  std::vector<Range> ranges;
  bool ends_vary = false;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const auto position = [&](std::size_t input, Index given) {
      const Operand* whole = op.other_input(0);
      const Operand* other = op.other_input(input);
      if (whole == nullptr || other == nullptr || !other->constant || other->shape().count() <= i ||
          given < 0)
        return given;
      const Index there = to_index((*other->constant)[i]);
      ends_vary |= input == 2 && there != given;
      return from_either_end(given, x.shape()[axis], there, whole->shape()[axis]);
    };
    ranges.push_back({axis, position(1, begins[i]), position(2, ends[i]), steps[i]});
  }
  if (ends_vary) {
    std::vector<Range> literal = ranges;
    for (std::size_t i = 0; i < ranges.size(); ++i)
      literal[i] = {axes[i], begins[i], ends[i], steps[i]};
    if (const std::optional<Blob> cropped = as_crop(op, literal)) return {*cropped};
  }
  return {slice(op, x, ranges)};
}

Operands translate_split(Operation& op) {
  const Operand& x = op.input(0);
  const int axis = x.shape().axis(op.integer("axis", 0));
  const Index size = x.shape()[axis];
  const Index count = std::ssize(op.node().outputs);
  if (count == 0 || op.integer("num_outputs", count) != count)
    fail("it has the wrong number of outputs");
  Indices even(count, divide_up(size, count));
  even.back() = size - (count - 1) * even[0];
  const Indices sizes = op.list("split", 1).value_or(even);
  Indices ends;
  for (const Index part : sizes)
    ends.push_back((ends.empty() ? 0 : ends.back()) + std::clamp<Index>(part, 0, size + 1));
  if (std::ssize(sizes) != count || ends.back() != size || std::ranges::min(sizes) < 0)
    fail("the parts ", join(sizes, ", "), " do not make up axis ", axis, " of ", x.shape());

  Operands parts;
  if (x.constant || count == 1 || std::ranges::min(sizes) == 0) {
    for (Index i = 0; i < count; ++i)
      parts.push_back(slice(op, x, {{axis, ends[i] - sizes[i], ends[i]}}));
    return parts;
  }
  Block block = Block("slice_param")("axis", axis);
  if (std::ranges::count(sizes, sizes[0]) != count)
    block("slice_point", Indices(ends.begin(), ends.end() - 1));
  const Blob first = op.add(
      {.type = "Slice", .bottoms = {x.blob}, .block = block, .tops = static_cast<int>(count)});
  for (int top = 0; top < count; ++top) parts.emplace_back(Blob{first.layer, top}, x.is_integer);
  return parts;
}

Constant fold_concatenation(Operation& op, const Operands& parts, int axis, const Shape& shape) {
  const Index inner = shape.count(axis + 1, shape.rank());
  Indices ends;  // of each part, within one row of the result
  for (const Operand& part : parts)
    ends.push_back((ends.empty() ? 0 : ends.back()) + part.shape()[axis] * inner);
  return op.generate(shape, parts[0].is_integer, [&](Index i) {
    const Index within = i % ends.back();
    const Index part = std::ranges::upper_bound(ends, within) - ends.begin();
    const Index start = part > 0 ? ends[part - 1] : 0;
    return (*parts[part].constant)[i / ends.back() * (ends[part] - start) + within - start];
  });
}

}  // namespace

Operand slice(Operation& op, const Operand& x, std::vector<Range> ranges) {
  Strides strides(x.shape());
  for (Range& range : ranges) {
    const Index size = strides.sizes[range.axis];
    const Positions taken(range, size);
    range.step = std::clamp<Index>(range.step, -size - 1, size + 1);
    strides.first += taken.first * strides.steps[range.axis];
    strides.sizes[range.axis] = taken.count;
    strides.steps[range.axis] *= range.step;
  }
  if (x.constant) return op.select(*x.constant, strides);
  if (const Shape shape(strides.sizes); shape.count() == 0)
    return Constant::real(0).reshaped(shape);
  std::erase_if(ranges, [&](const Range& range) {
    return range.step == 1 && strides.sizes[range.axis] == x.shape().sizes()[range.axis];
  });
  if (ranges.empty()) return x;
  if (const Indices order = permutation_of(x); !order.empty()) {
    for (Range& range : ranges) range.axis = order[range.axis];
    return permute(op, slice(op, {x.blob.bottom(), x.is_integer}, ranges), order);
  }
  const bool is_open =
      std::ranges::all_of(ranges, [](const Range& r) { return r.step > 0 && r.end >= INT32_MAX; });
  const bool has_steps = std::ranges::any_of(ranges, [](const Range& r) { return r.step != 1; });
  Block block("strided_slice_param");
  for (const Range& range : ranges) {
    block("axis", range.axis)("begin", std::clamp<Index>(range.begin, -INT32_MAX, INT32_MAX));
    if (!is_open) block("end", std::clamp<Index>(range.end, -INT32_MAX, INT32_MAX));
    if (has_steps) block("step", range.step);
  }
  return {op.add({"StridedSlice", {x.blob}, block}), x.is_integer};
}

Operand concatenate(Operation& op, const Operands& parts, int axis) {
  Shape shape = parts[0].shape().with(axis, 0);
  Operands filled;
  for (const Operand& part : parts) {
    if (part.shape().count() == 0 && part.rank() != shape.rank()) continue;  // as PyTorch allows
    if (part.rank() != shape.rank() || part.shape().with(axis, shape[axis]) != shape)
      fail("it cannot join ", parts[0].shape(), " and ", part.shape(), " along axis ", axis);
    shape = shape.with(axis, shape[axis] + part.shape()[axis]);
    if (part.shape().count() > 0) filled.push_back(part);
  }
  if (filled.empty()) return parts[0].constant->reshaped(shape);
  if (filled.size() == 1) return filled[0];
  if (std::ranges::all_of(filled, [](const Operand& part) { return part.constant.has_value(); }))
    return fold_concatenation(op, filled, axis, shape);
  if (const Indices order = permutation_of(filled[0]);
      !order.empty() && std::ranges::count(filled, order, permutation_of) == std::ssize(filled)) {
    for (Operand& part : filled) part.blob = part.blob.bottom();
    return permute(op, concatenate(op, filled, static_cast<int>(order[axis])), order);
  }
  LayerPlan layer{.type = "Concat", .block = Block("concat_param")("axis", axis, 1)};
  for (const Operand& part : filled) layer.bottoms.push_back(op.blob(part));
  return {op.add(std::move(layer)), filled[0].is_integer};
}

Operators slicing_operators() {
  return {{"Slice", translate_slice},
          {"Split", translate_split},
          {"Concat", [](Operation& op) -> Operands {
             return {concatenate(op, op.inputs(), op.input(0).shape().axis(op.integer("axis", 1)))};
           }}};
}

}  // namespace caffe::importer
