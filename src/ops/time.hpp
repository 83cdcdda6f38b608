// Sequences of unequal length in one batch, T x N x ..., with the padding at their ends.
#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// How many of `steps` a sequence takes. Its valid length is a fraction of the batch's width.
CAFFE_HOST_DEVICE inline Index valid_steps(const float* valid_lengths, Index item, Index steps) {
  if (valid_lengths == nullptr || !(valid_lengths[item] < 1)) return steps;
  const float exact = valid_lengths[item] * static_cast<float>(steps);
  return static_cast<Index>(max(ceilf(exact * (1 - 1e-6F)), 1.0F));
}

/// Reverses each sequence within its valid length, and leaves the padding at the end. It is
/// its own transpose.
struct ReverseValid {
  Index steps, items, width;
  const float* valid_lengths;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return steps * items; }
  CAFFE_HOST_DEVICE void operator()(Index row) const {
    const Index step = row / items;
    const Index length = valid_steps(valid_lengths, row % items, steps);
    const Index from = step < length ? row + (length - 1 - 2 * step) * items : row;
    for (Index i = 0; i < width; ++i) y[row * width + i] = x[from * width + i];
  }
};

}  // namespace caffe::ops
