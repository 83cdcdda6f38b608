// Bilinear resizing with the corners aligned.
#pragma once

#include "ops/pooling.hpp"

namespace caffe::ops {

/// `length` cells of the source, from `first`, are stretched over `outputs`.
struct Stretch {
  Index first, length, outputs;

  CAFFE_HOST_DEVICE double step() const {
    return outputs > 1 ? static_cast<double>(length - 1) / static_cast<double>(outputs - 1) : 0;
  }
  CAFFE_HOST_DEVICE double position(Index out) const {
    return static_cast<double>(first) + step() * static_cast<double>(out);
  }
  CAFFE_HOST_DEVICE float weight(Index out, Index in) const {
    return static_cast<float>(max(1 - fabs(position(out) - static_cast<double>(in)), 0.0));
  }

  CAFFE_HOST_DEVICE Range sources(Index out) const {
    const auto below = static_cast<Index>(position(out));
    return {below, min(below + 2, first + length)};
  }
  /// A range that includes every output that reads cell `in`.
  CAFFE_HOST_DEVICE Range readers(Index in) const {
    if (in < first || in >= first + length) return {0, 0};
    if (step() == 0) return {0, outputs};
    const auto cell = static_cast<double>(in - first);
    return {static_cast<Index>(max(cell - 1, 0.0) / step()),
            min(static_cast<Index>((cell + 1) / step()) + 1, outputs)};
  }
};

/// With `transposed`, it is the backward pass: `from` is the gradient of the resized image, and
/// `to` gets the gradient of the source.
struct Interpolate {
  Stretch rows, columns;
  bool transposed;
  ImageView from_view, to_view;
  const float* from;
  float* to;

  CAFFE_HOST_DEVICE Index size() const { return to_view.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel at = to_view.pixel(i);
    const Range down = transposed ? rows.readers(at.row) : rows.sources(at.row);
    const Range across = transposed ? columns.readers(at.column) : columns.sources(at.column);
    float sum = 0;
    for (Index y = down.begin; y < down.end; ++y) {
      for (Index x = across.begin; x < across.end; ++x) {
        const float weight = transposed ? rows.weight(y, at.row) * columns.weight(x, at.column)
                                        : rows.weight(at.row, y) * columns.weight(at.column, x);
        sum += weight * from[from_view.offset(at.image, at.channel, y, x)];
      }
    }
    to[i] = sum;
  }
};

}  // namespace caffe::ops
