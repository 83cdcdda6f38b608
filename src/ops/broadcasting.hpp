// Makes the operations of broadcast.hpp from tensors in any layouts. As in NumPy, shapes are
// aligned at their last axes.
#pragma once

#include <optional>

#include "core/tensor.hpp"
#include "ops/broadcast.hpp"

namespace caffe::ops {

/// The shape that both broadcast to; nothing if they do not fit.
std::optional<Shape> broadcast_shape(const Shape& a, const Shape& b);

/// The cells of `box` in its own order, within a and b. Axes are merged wherever they can be.
Grid grid_of(const TensorType& box, const TensorType& a, const TensorType& b = {});

Combine combine(Combine::Kind kind, const Tensor& a, const Tensor& b, const Tensor& y);

/// The axes of x that y lacks, or has with a size of 1.
TensorType reduced_axes(const TensorType& x, const Shape& y);

/// Reduces a, or a times b, to y's shape.
template <class Total = double>
ReduceAxes<Total> reduce_to(const Tensor& y, const Tensor& a, const Tensor& b = {},
                            float factor = 1) {
  return {.a = a.floats(),
          .b = b.floats(),
          .factor = factor,
          .y = y.floats(),
          .kept = grid_of(y, a, b),
          .reduced = grid_of(reduced_axes(a, y.shape), a, b)};
}

/// The view of x in which the values of `operand` are those of its channels, if it has such a view
/// with the channels last. Kernels for channels are the fastest that a GPU has.
std::optional<ChannelView> as_channels(const TensorType& x, const TensorType& operand);

}  // namespace caffe::ops
