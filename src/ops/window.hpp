#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// A window sliding along one axis of an image.
struct Window {
  Index input, output;  ///< the axis's length in the input and in the output
  Index kernel, stride, pad, dilation;

  CAFFE_HOST_DEVICE Index extent() const { return dilation * (kernel - 1) + 1; }

  /// The input coordinate under `tap` at output `out`; it may lie in the padding.
  CAFFE_HOST_DEVICE Index source(Index out, Index tap) const {
    return out * stride - pad + tap * dilation;
  }
  CAFFE_HOST_DEVICE bool inside(Index in) const { return in >= 0 && in < input; }

  /// The output that reads input `in` through `tap`, or -1.
  CAFFE_HOST_DEVICE Index reader(Index in, Index tap) const {
    const Index shifted = in + pad - tap * dilation;
    const bool exists = shifted >= 0 && shifted % stride == 0 && shifted / stride < output;
    return exists ? shifted / stride : -1;
  }
};

}  // namespace caffe::ops
