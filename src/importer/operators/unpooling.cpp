// Max unpooling. ONNX's indices run across all planes, and those in a Pooling layer's mask start
// anew in each.
#include "importer/operators/operators.hpp"
#include "importer/operators/window.hpp"

namespace caffe::importer {
namespace {

using enum Operand::Stand;

bool is_mask(Blob x) { return x.layer != nullptr && x.layer->type == "Pooling" && x.top == 1; }

Index plane_size(Blob mask) { return mask.bottom().shape().count(2, 4); }

Blob unpool(Operation& op, Blob x, Blob mask, Index height) {
  const Index width = mask.bottom().shape()[3];
  const Index rows = divide_up(height, mask.shape()[2]);
  const Index columns = divide_up(width, mask.shape()[3]);
  const bool is_odd_high = rows * mask.shape()[2] != height;
  const bool is_odd_wide = columns * mask.shape()[3] != width;
  Block block("upsample_param");
  if (rows == 2 && columns == 2 && 2 * mask.shape()[2] <= height + 1 &&
      2 * mask.shape()[3] <= width + 1) {
    block("scale", 2)("pad_out_h", is_odd_high, false)("pad_out_w", is_odd_wide, false);
  } else if (!is_odd_high && !is_odd_wide) {
    set_sizes(block, "scale", "scale", {rows, columns}, 0);
  } else {
    block("upsample_h", height)("upsample_w", width);
  }
  return op.add({"Upsample", {x, mask}, block});
}

Operands translate_unpooling(Operation& op) {
  const Operand& indices = op.input(1, kForPoolingIndices);
  if (indices.stands != kForPoolingIndices || !is_mask(indices.blob) || op.input(0).rank() != 4)
    refuse("its indices must come straight from a MaxPool of images");
  const Shape& x = op.input(0).shape();
  const SlidingWindow window(op, x, read_sizes(op, "kernel_shape", 2, 1));
  Indices sizes{x[0], x[1]};
  for (int i = 0; i < 2; ++i)
    sizes.push_back((x[2 + i] - 1) * window.stride[i] + window.kernel[i] - window.begin[i] -
                    window.end[i]);
  const Shape shape(op.list("output_shape", 2).value_or(sizes));
  if (shape != indices.blob.bottom().shape())
    refuse("its result is not of the size that was pooled");
  return {unpool(op, op.blob(op.input(0)), indices.blob, shape[2])};
}

// Doppio exports unpooling as a scatter into planes of zeros.
Operands translate_scatter(Operation& op) {
  const auto images = [&](std::size_t i) {
    const Blob planes = op.input(i, kForTruncation).blob;
    return planes.is("Flatten") && planes.shape().rank() == 3 ? planes.bottom() : Blob();
  };
  const Operand& zeros = op.input(0);
  const Blob mask = images(1);
  if (op.integer("axis", 0) != 2 || !zeros.constant || !zeros.constant->is_all(0) ||
      zeros.rank() != 3 || !is_mask(mask) || images(2).layer == nullptr ||
      zeros.shape()[2] % mask.bottom().shape()[3] != 0 || zeros.shape()[2] < plane_size(mask))
    refuse("it is supported only as max unpooling");
  const Blob y = unpool(op, images(2), mask, zeros.shape()[2] / mask.bottom().shape()[3]);
  return {replace_axes(op, y, 2, 2, {-1})};
}

Blob without_views(Blob x) {
  while (is_view(x)) x = x.bottom();
  return x;
}

// The index at which each plane starts.
Constant plane_starts(Operation& op, Blob mask) {
  return op.generate({mask.shape()[0], mask.shape()[1], 1, 1}, true,
                     [&](Index i) { return static_cast<double>(i * plane_size(mask)); });
}

// PyTorch finds those as the first indices of a pooling that keeps every pixel.
bool takes_plane_starts(Operation& op, Blob mask) {
  return mask.shape() == mask.bottom().shape() &&
         mask.layer->block.fields() == "pool: MAX kernel_size: 1 " &&
         op.list("starts", 1) == Indices{0, 0} && op.list("ends", 2) == Indices{1, 1} &&
         op.list("axes", 3) == Indices{2, 3} && !op.has(4);
}

}  // namespace

Operand as_indices(Blob x) {
  Operand indices(x, true);
  indices.stands = kForPoolingIndices;
  return indices;
}

std::optional<Operand> follow_pooling_indices(Operation& op) {
  const Operand* x = op.find_input(0);
  if (x == nullptr || !is_mask(without_views(x->blob))) return std::nullopt;
  const std::string& type = op.node().type;
  const bool is_across_planes = x->stands == kForPoolingIndices;
  if (is_across_planes && type == "Concat" && op.node().inputs.size() == 1) {
    op.ignore({"axis"});
    return *x;
  }
  if (is_across_planes && type == "Unsqueeze" && op.list("axes", 1) == Indices{-1})
    return as_indices(replace_axes(op, x->blob, x->rank(), 0, {1}).blob);
  if (is_across_planes && type == "Reshape" && op.list("shape", 1) == Indices{-1}) {
    op.ignore({"allowzero"});
    return as_indices(replace_axes(op, x->blob, 0, x->rank(), {-1}).blob);
  }
  const Operand* second = op.find_input(1);
  if (!is_mask(x->blob) || second == nullptr || !second->constant) return std::nullopt;
  const Blob mask = x->blob;
  const auto has_starts = [&] { return *second->constant == plane_starts(op, mask); };
  if (!is_across_planes)
    return type == "Add" && has_starts() ? std::optional(as_indices(mask)) : std::nullopt;
  if (type == "Slice" && takes_plane_starts(op, mask)) return plane_starts(op, mask);
  const bool wraps = type == "Mod" && second->scalar() == static_cast<double>(plane_size(mask));
  if (wraps) op.ignore({"fmod"});
  if (wraps || (type == "Sub" && has_starts())) return Operand(mask, true);
  return std::nullopt;
}

// PyTorch exports unpooling as a scatter into one long row of zeros.
std::optional<Operand> as_unpooling(Operation& op) {
  const Operand& indices = op.input(1, kForPoolingIndices);
  if (indices.stands != kForPoolingIndices) return std::nullopt;
  const Blob mask = without_views(indices.blob);
  const Shape& pooled = mask.bottom().shape();
  const Operand& zeros = op.input(0);
  const Index count = mask.shape().count();
  if (!zeros.constant || !zeros.constant->is_all(0) || zeros.shape() != Shape{pooled.count()} ||
      indices.shape() != Shape{count, 1} || op.input(2).shape() != Shape{count})
    refuse("it does not unpool to the size that was pooled");
  const Blob y = unpool(op, op.blob(reshape(op, op.input(2), mask.shape())), mask, pooled[2]);
  return replace_axes(op, y, 0, 4, {-1});
}

Operators unpooling_operators() {
  return {{"MaxUnpool", translate_unpooling}, {"ScatterElements", translate_scatter}};
}

}  // namespace caffe::importer
