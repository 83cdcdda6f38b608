#include "ops/box.hpp"

#include "core/error.hpp"
#include "ops/broadcasting.hpp"

namespace caffe::ops {

StridedCopy copy_box(const Shape& box, const Corner& from, const Corner& to) {
  StridedCopy copy{.rank = 0,
                   .axes = {},
                   .from = from.tensor.floats().from(from.offset),
                   .to = to.tensor.floats().from(to.offset)};
  // Axes are listed in the target's order, and merged wherever both sides are contiguous.
  for (int i = 0; i < box.rank(); ++i) {
    const int a = to.tensor.stored_axis(i);
    if (box[a] == 1) continue;
    const StridedCopy::Axis axis{box[a], from.stride(a), to.stride(a)};
    if (copy.rank > 0) {
      StridedCopy::Axis& outer = copy.axes[copy.rank - 1];
      if (outer.from_stride == axis.size * axis.from_stride &&
          outer.to_stride == axis.size * axis.to_stride) {
        outer = {outer.size * axis.size, axis.from_stride, axis.to_stride};
        continue;
      }
    }
    if (copy.rank == StridedCopy::kMaxAxes) {
      fail("cannot cut along more than ", StridedCopy::kMaxAxes, " axes at once");
    }
    copy.axes[copy.rank++] = axis;
  }
  if (copy.rank == 0) copy.axes[copy.rank++] = {1, 1, 1};
  return copy;
}

StridedCopy copy_broadcast(const Tensor& from, const Tensor& to) {
  static_assert(Grid::kMaxAxes <= StridedCopy::kMaxAxes);
  const Grid grid = grid_of(to, from, to);
  StridedCopy copy{.rank = grid.rank, .axes = {}, .from = from.floats(), .to = to.floats()};
  for (int k = 0; k < grid.rank; ++k)
    copy.axes[k] = {grid.axes[k].size, grid.axes[k].a_stride, grid.axes[k].b_stride};
  return copy;
}

}  // namespace caffe::ops
