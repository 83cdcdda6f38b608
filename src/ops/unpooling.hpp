// Max unpooling: values go back to the cells that a mask names, each within its own plane.
#pragma once

#include "ops/fill.hpp"
#include "ops/pooling.hpp"

namespace caffe::ops {

/// A mask holds floats, which represent integers exactly only up to this.
constexpr Index kLargestMaskedPlane = Index{1} << 24;

struct Mask {
  ImageView pooled, whole;
  const float* cells;  ///< row * width + column, for each pooled value

  CAFFE_HOST_DEVICE Index area() const { return whole.rows * whole.columns; }
  /// Value i's cell, or -1 if it names none.
  CAFFE_HOST_DEVICE Index cell(Index i) const {
    return cells[i] >= 0 && cells[i] < static_cast<float>(area()) ? static_cast<Index>(cells[i])
                                                                  : -1;
  }
};

/// Writes to each cell the index, from 1, of the last value in its plane that the mask sends there.
struct ClaimCells {
  Mask mask;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return mask.pooled.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel from = mask.pooled.pixel(i);
    if (const Index cell = mask.cell(i); cell >= 0) {
      atomic_max(y[mask.whole.offset(from.image, from.channel, 0, cell)],
                 static_cast<float>(from.row * mask.pooled.columns + from.column + 1));
    }
  }
};

struct FillClaimedCells {
  Mask mask;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return mask.whole.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    if (y[i] == 0) return;
    const Pixel to = mask.whole.pixel(i);
    y[i] = x[mask.pooled.offset(to.image, to.channel, 0, static_cast<Index>(y[i]) - 1)];
  }
};

/// y = 0, then y[mask] = x. If several values go to one cell, the last wins, in any thread order.
struct Unpool : Composite {
  Mask mask;
  const float* x;
  float* y;

  template <class Device>
  void expand(Device& device) const {
    device.run(FillConstant{{}, mask.whole.count(), 0, y});
    device.run(ClaimCells{mask, y});
    device.run(FillClaimedCells{mask, x, y});
  }
};

/// dx = dy[mask].
struct UnpoolBackward {
  Mask mask;
  const float* dy;
  float* dx;

  CAFFE_HOST_DEVICE Index size() const { return mask.pooled.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel from = mask.pooled.pixel(i);
    const Index cell = mask.cell(i);
    dx[i] = cell >= 0 ? dy[mask.whole.offset(from.image, from.channel, 0, cell)] : 0;
  }
};

/// The mask that names each window's first cell, or the nearest within the image.
struct MaskCorners {
  PoolingGeometry geometry;
  float* cells;

  CAFFE_HOST_DEVICE Index size() const { return geometry.y().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel at = geometry.y().pixel(i);
    const Index row = min(geometry.rows.source(at.row, 0), geometry.rows.input - 1);
    const Index column = min(geometry.columns.source(at.column, 0), geometry.columns.input - 1);
    cells[i] = static_cast<float>(row * geometry.columns.input + column);
  }
};

}  // namespace caffe::ops
