#pragma once

#include <span>

#include "core/tensor.hpp"
#include "ops/copy.hpp"

namespace caffe::ops {

/// A corner within a tensor, as an offset in elements.
struct Corner {
  const Tensor& tensor;
  Index offset = 0;
  std::span<const Index> steps;  ///< for each axis, if the box does not take every cell

  Index stride(int axis) const { return tensor.stride(axis) * (steps.empty() ? 1 : steps[axis]); }
};

/// The copy of a box of shape `box` between two tensors of its rank, in any layouts.
StridedCopy copy_box(const Shape& box, const Corner& from, const Corner& to);

/// The copy that repeats `from` to fill `to`, by NumPy's broadcasting.
StridedCopy copy_broadcast(const Tensor& from, const Tensor& to);

/// Calls `visit(part, its corner)` for tensors that lie one after another along an axis of `whole`.
template <class Parts, class Visit>
void for_parts(const Parts& parts, const Tensor& whole, int axis, const Visit& visit) {
  Index start = 0;
  for (const Tensor& part : parts) {
    visit(part, Corner{whole, start * whole.stride(axis)});
    start += part.shape[axis];
  }
}

}  // namespace caffe::ops
