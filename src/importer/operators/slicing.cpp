// Operators that take parts of tensors, or join them.
#include <algorithm>

#include "importer/operators/operators.hpp"
#include "layers/implement.hpp"

namespace caffe::importer {
namespace {

constexpr Index kLargestBound = 1 << 20;  // models write any larger number for "no end"
constexpr Index kLongestSequence = 4096;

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
  const Operand* whole = op.other_input(0);
  for (int i = 0; i < std::ssize(axes); ++i) {
    const auto axis = static_cast<int>(axes[i]);
    const auto position = [&](std::size_t input, Index given) {
      const Operand* other = op.other_input(input);
      if (whole == nullptr || other == nullptr || !other->constant || other->shape().count() <= i ||
          given < 0)
        return given;
      const Index there = to_index((*other->constant)[i]);
      ends_vary |= input == 2 && there != given;
      return from_either_end(given, x.shape()[axis], there, whole->shape()[axis]);
    };
    Range& range =
        ranges.emplace_back(Range{axis, position(1, begins[i]), position(2, ends[i]), steps[i]});
    const bool is_bounded =
        range.end < kLargestBound || (range.begin < 0 && range.begin > -kLargestBound);
    range.matters_elsewhere =
        is_bounded && whole != nullptr && whole->shape()[axis] != x.shape()[axis];
  }
  if (ends_vary) {
    std::vector<Range> literal = ranges;
    for (std::size_t i = 0; i < ranges.size(); ++i)
      literal[i] = {axes[i], begins[i], ends[i], steps[i]};
    if (const std::optional<Blob> cropped = as_crop(op, literal)) return {*cropped};
  }
  return {slice(op, x, ranges)};
}

Operands split(Operation& op, const Operand& x, int axis, const Indices& sizes) {
  const Index size = x.shape()[axis];
  const Index count = std::ssize(sizes);
  Indices ends;
  for (const Index part : sizes)
    ends.push_back((ends.empty() ? 0 : ends.back()) + std::clamp<Index>(part, 0, size + 1));
  if (count == 0 || ends.back() != size || std::ranges::min(sizes) < 0)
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

Operands translate_split(Operation& op) {
  const Operand& x = op.input(0);
  const int axis = x.shape().axis(op.integer("axis", 0));
  const Index count = std::ssize(op.node().outputs);
  Indices even(count, divide_up(x.shape()[axis], max<Index>(count, 1)));
  if (count > 0) even.back() = x.shape()[axis] - (count - 1) * even[0];
  const Indices sizes = op.list("split", 1).value_or(even);
  if (op.integer("num_outputs", count) != count || std::ssize(sizes) != count)
    fail("it has the wrong number of outputs");
  return split(op, x, axis, sizes);
}

// PyTorch's chunk, split and unbind, unless its exporter optimizes them.
Operands translate_split_to_sequence(Operation& op) {
  const Operand& x = op.input(0);
  const int axis = x.shape().axis(op.integer("axis", 0));
  const Index size = x.shape()[axis];
  Indices sizes = op.list("split", 1).value_or(Indices{1});
  if (!op.has(1) || op.input(1).rank() == 0) {
    const Index each = sizes.at(0);
    if (each < 1) fail("its split must be above 0");
    if (divide_up(size, each) > kLongestSequence)
      refuse("it has over ", kLongestSequence, " parts");
    sizes.assign(size / each, each);
    if (size % each > 0) sizes.push_back(size % each);
  }
  Operand sequence = Constant::real(0);
  sequence.stands = Operand::Stand::kForSequence;
  sequence.items = split(op, x, axis, sizes);
  if (!op.flag("keepdims", true) && !op.has(1)) {
    for (Operand& item : sequence.items) item = squeeze(op, item, {axis});
  }
  return {sequence};
}

Operands translate_sequence_item(Operation& op) {
  const Operands& items = op.input(0, Operand::Stand::kForSequence).items;
  if (op.constant(1, "position").count() != 1) fail("its position must be one number");
  return {items[checked_index(to_index(*op.input(1).scalar()), std::ssize(items))]};
}

// A constant that is alike for all samples, as a class token is, for as many as `x` has.
Blob for_each_sample(Operation& op, const Operand& constant, const Operand& x) {
  const Operand sample = slice(op, constant, {{0, 0, 1}});
  for (Index i = 0; i < constant.constant->stored(); ++i) {
    if ((*constant.constant)[i] != (*sample.constant)[i % sample.shape().count()])
      return op.blob(constant);
  }
  std::vector<Range> corner;
  for (Index axis = 1; axis < x.rank(); ++axis) corner.push_back({axis, 0, 1});
  const Operand zeros = affine(op, slice(op, x, corner), 0, 0);
  return op.add(
      {"Broadcast", {op.blob(sample), zeros.blob}, Block("broadcast_param")("operation", "ADD")});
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
    return !range.matters_elsewhere && range.step == 1 &&
           strides.sizes[range.axis] == x.shape().sizes()[range.axis];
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
  const Operand& x =
      *std::ranges::find_if(filled, [](const Operand& part) { return !part.constant; });
  const bool batch_varies = axis > 0 && x.blob.other_shape().value_or(shape)[0] != shape[0];
  for (const Operand& part : filled)
    layer.bottoms.push_back(part.constant && batch_varies ? for_each_sample(op, part, x)
                                                          : op.blob(part));
  return {op.add(std::move(layer)), filled[0].is_integer};
}

Operators slicing_operators() {
  return {{"Slice", translate_slice},
          {"Split", translate_split},
          {"SplitToSequence", translate_split_to_sequence},
          {"SequenceAt", translate_sequence_item},
          {"Concat", [](Operation& op) -> Operands {
             Operands parts = op.inputs();
             while (parts.size() > 1 && parts[0].shape() == Shape{0}) parts.erase(parts.begin());
             return {concatenate(op, parts, parts.at(0).shape().axis(op.integer("axis", 1)))};
           }}};
}

}  // namespace caffe::importer
