// Softmax along one axis.
#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// y may be x.
struct Softmax {
  AxisView view;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return view.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    const Index first = view.offset(position, 0);
    const Index end = first + view.size * view.inner;
    float peak = x[first];
    for (Index i = first; i < end; i += view.inner) peak = max(peak, x[i]);
    float sum = 0;
    for (Index i = first; i < end; i += view.inner) sum += y[i] = expf(x[i] - peak);
    for (Index i = first; i < end; i += view.inner) y[i] /= sum;
  }
};

/// dx = y (dy - y . dy). dx may be dy.
struct SoftmaxBackward {
  AxisView view;
  const float* y;
  const float* dy;
  float* dx;

  CAFFE_HOST_DEVICE Index size() const { return view.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    const Index first = view.offset(position, 0);
    const Index end = first + view.size * view.inner;
    float dot = 0;
    for (Index i = first; i < end; i += view.inner) dot += y[i] * dy[i];
    for (Index i = first; i < end; i += view.inner) dx[i] = y[i] * (dy[i] - dot);
  }
};

}  // namespace caffe::ops
