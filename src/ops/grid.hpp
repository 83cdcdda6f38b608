#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// The cells of a box in row-major order, and where each lies in two arrays. An array with a stride
/// of 0 is broadcast along that axis.
struct Grid {
  static constexpr int kMaxAxes = 8;
  struct Axis {
    Index size, a_stride, b_stride;
  };
  struct Offsets {
    Index a, b;
  };

  int rank;             ///< at least 1
  Axis axes[kMaxAxes];  ///< outermost first

  CAFFE_HOST_DEVICE const Axis& inner() const { return axes[rank - 1]; }
  CAFFE_HOST_DEVICE Index count() const {
    Index cells = 1;
    for (int k = 0; k < rank; ++k) cells *= axes[k].size;
    return cells;
  }
  CAFFE_HOST_DEVICE Offsets offsets(Index cell) const {
    Offsets at{0, 0};
    for (int k = rank - 1; k > 0; cell /= axes[k--].size) {
      const Index along = cell % axes[k].size;
      at = {at.a + along * axes[k].a_stride, at.b + along * axes[k].b_stride};
    }
    return {at.a + cell * axes[0].a_stride, at.b + cell * axes[0].b_stride};
  }
};

}  // namespace caffe::ops
