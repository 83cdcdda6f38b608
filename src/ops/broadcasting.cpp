#include "ops/broadcasting.hpp"

#include "core/error.hpp"

namespace caffe::ops {
namespace {

// Here an axis counts from the end, from -1 down.
Index size_along(const Shape& shape, int axis) {
  return axis < -shape.rank() ? 1 : shape[shape.rank() + axis];
}

Index stride_along(const TensorType& tensor, int axis) {
  return size_along(tensor.shape, axis) == 1 ? 0 : tensor.stride(tensor.shape.rank() + axis);
}

}  // namespace

std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b) {
  std::vector<Index> sizes;
  for (int axis = -max(a.rank(), b.rank()); axis < 0; ++axis) {
    const Index first = size_along(a, axis);
    const Index second = size_along(b, axis);
    if (first != second && first != 1 && second != 1) return std::nullopt;
    sizes.push_back(first == 1 ? second : first);
  }
  return Shape(sizes);
}

Grid grid_of(const TensorType& box, const TensorType& a, const TensorType& b) {
  Grid grid{};
  for (int i = 0; i < box.shape.rank(); ++i) {
    const int k = box.stored_axis(i) - box.shape.rank();
    const Grid::Axis axis{size_along(box.shape, k), stride_along(a, k), stride_along(b, k)};
    if (axis.size == 1) continue;
    if (grid.rank > 0 && grid.inner().a_stride == axis.size * axis.a_stride &&
        grid.inner().b_stride == axis.size * axis.b_stride) {
      grid.axes[grid.rank - 1] = {grid.inner().size * axis.size, axis.a_stride, axis.b_stride};
      continue;
    }
    if (grid.rank == Grid::kMaxAxes)
      fail("cannot broadcast or reduce along more than ", Grid::kMaxAxes, " separate axes at once");
    grid.axes[grid.rank++] = axis;
  }
  if (grid.rank == 0) grid.axes[grid.rank++] = {1, 0, 0};
  return grid;
}

Combine combine(Combine::Kind kind, const Tensor& a, const Tensor& b, const Tensor& y) {
  return {
      .kind = kind, .a = a.floats(), .b = b.floats(), .y = y.floats(), .grid = grid_of(y, a, b)};
}

TensorType reduced_axes(const TensorType& x, const Shape& y) {
  std::vector<Index> sizes;
  for (int axis = -x.shape.rank(); axis < 0; ++axis)
    sizes.push_back(size_along(y, axis) == 1 ? size_along(x.shape, axis) : 1);
  return {Shape(sizes), x.layout};
}

std::optional<ChannelView> as_channels(const TensorType& x, const TensorType& operand) {
  const Grid grid = grid_of(x, x, operand);
  if (grid.rank < 2 || grid.rank > 3) return std::nullopt;
  const Grid::Axis& positions = grid.axes[grid.rank - 2];
  const Grid::Axis& channels = grid.inner();
  if (positions.b_stride != 0 || channels.b_stride != 1 ||
      (grid.rank == 3 && grid.axes[0].b_stride != channels.size))
    return std::nullopt;
  return ChannelView({positions.size, channels.size, 1}, grid.rank == 3 ? grid.axes[0].size : 1);
}

}  // namespace caffe::ops
