// Copies, casts, and the conversion of pixels to floats.
#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// Copies a box between arrays with any strides: joins, crops and transposes.
struct StridedCopy {
  static constexpr int kMaxAxes = 8;
  struct Axis {
    Index size, from_stride, to_stride;
  };

  int rank;
  Axis axes[kMaxAxes];  ///< outermost first
  ConstFloats from;
  Floats to;

  /// The copy that takes each element back, from an array like `to` into one like `from`.
  StridedCopy inverse(ConstFloats source, Floats target) const {
    StridedCopy back{rank, {}, source, target};
    for (int a = 0; a < rank; ++a)
      back.axes[a] = {axes[a].size, axes[a].to_stride, axes[a].from_stride};
    return back;
  }

  CAFFE_HOST_DEVICE Index size() const {
    Index count = 1;
    for (int a = 0; a < rank; ++a) count *= axes[a].size;
    return count;
  }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    Index source = 0;
    Index target = 0;
    for (int a = rank - 1; a >= 0; i /= axes[a--].size) {
      source += i % axes[a].size * axes[a].from_stride;
      target += i % axes[a].size * axes[a].to_stride;
    }
    to[target] = from[source];
  }
};

/// Changes the element type.
template <class From, class To>
struct Cast {
  Index count;
  const From* from;
  To* to;

  CAFFE_HOST_DEVICE Index size() const { return count; }
  CAFFE_HOST_DEVICE void operator()(Index i) const { to[i] = static_cast<To>(from[i]); }
};

/// y = (pixel - mean[channel]) * scale[channel], from interleaved pixels into either layout.
template <class Sample>
struct ConvertPixels {
  AxisView view;  ///< of y, around its channels
  const Sample* pixels;
  const float* mean;  ///< these two are optional
  const float* scale;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return view.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    float* out = y + view.offset(position, 0);
    for (Index c = 0; c < view.size; ++c) {
      const auto value = static_cast<float>(pixels[position * view.size + c]);
      out[c * view.inner] =
          (mean != nullptr ? value - mean[c] : value) * (scale != nullptr ? scale[c] : 1);
    }
  }
};

}  // namespace caffe::ops
