// Resizing of images: to the nearest pixel, bilinear or bicubic.
#pragma once

#include "ops/pooling.hpp"

namespace caffe::ops {

/// How to resample, in the terms of ONNX's Resize.
struct Sampling {
  enum class Filter { kNearest, kLinear, kCubic };
  enum class Coordinates { kHalfPixel, kPytorchHalfPixel, kAlignCorners, kAsymmetric };
  enum class Rounding { kHalfDown, kHalfUp, kFloor, kCeil };

  Filter filter = Filter::kLinear;
  Coordinates coordinates = Coordinates::kAlignCorners;
  Rounding rounding = Rounding::kHalfDown;
  float cubic_coefficient = -0.75F;
};

/// `length` cells of the source, from `first`, are stretched over `outputs`.
struct Stretch {
  Index first, length, outputs;
  Sampling sampling = {};
  float scale = 0;  ///< maps the coordinates; if 0, the ratio of the sizes does
  /// In a forward pass over a tile, the sizes above are the whole image's. The tensors then lack
  /// so many cells at their starts, and the source holds `held` after `first`.
  Index absent_sources = 0, absent_outputs = 0, held = length;

  /// Where an output lies in the source, counted from `first`.
  template <class Real>
  CAFFE_HOST_DEVICE Real position(Index out) const {
    using Coordinates = Sampling::Coordinates;
    const auto x = static_cast<Real>(absent_outputs + out);
    const Real ratio = scale != 0 ? scale : static_cast<Real>(outputs) / static_cast<Real>(length);
    if (sampling.coordinates == Coordinates::kAsymmetric) return x / ratio;
    if (sampling.coordinates != Coordinates::kHalfPixel && outputs == 1) return 0;
    if (sampling.coordinates == Coordinates::kAlignCorners)
      return x * static_cast<Real>(length - 1) / static_cast<Real>(outputs - 1);
    return (x + Real{0.5}) / ratio - Real{0.5};
  }

  CAFFE_HOST_DEVICE float weight(Index out, Index in) const {
    if (sampling.filter == Sampling::Filter::kNearest) return nearest(out) == in ? 1 : 0;
    const auto at = position<double>(out);
    const auto below = static_cast<Index>(floor(at));
    double sum = 0;  // taps beyond an edge read the edge
    for (Index tap = below + 1 - reach(); tap <= below + reach(); ++tap) {
      if (inside(tap) == in) sum += filter(fabs(at - static_cast<double>(tap)));
    }
    return static_cast<float>(sum);
  }

  CAFFE_HOST_DEVICE Range sources(Index out) const {
    if (sampling.filter == Sampling::Filter::kNearest) return {nearest(out), nearest(out) + 1};
    const auto below = static_cast<Index>(floor(position<double>(out)));
    return {inside(below + 1 - reach()), inside(below + reach()) + 1};
  }
  /// A range that includes every output that reads cell `in`.
  CAFFE_HOST_DEVICE Range readers(Index in) const {
    const Index cell = in - first;
    if (cell < 0 || cell >= length) return {0, 0};
    const auto origin = position<double>(0);
    const double step = position<double>(1) - origin;
    if (step == 0) return {0, outputs};
    const auto output_at = [&](Index source) {
      return min(max((static_cast<double>(source) - origin) / step, 0.0),
                 static_cast<double>(outputs - 1));
    };
    return {cell == 0 ? 0 : static_cast<Index>(output_at(cell - reach())),
            cell == length - 1 ? outputs : static_cast<Index>(ceil(output_at(cell + reach()))) + 1};
  }

  CAFFE_HOST_DEVICE Index reach() const {
    return sampling.filter == Sampling::Filter::kCubic ? 2 : 1;
  }
  CAFFE_HOST_DEVICE Index inside(Index cell) const {
    return first + min(max<Index>(cell - absent_sources, 0), held - 1);
  }
  /// Positions often lie on a boundary, so they get the rounding errors of onnxruntime's floats.
  CAFFE_HOST_DEVICE Index nearest(Index out) const {
    using Rounding = Sampling::Rounding;
    const auto at = position<float>(out);
    const float fraction = at - floorf(at);
    const Rounding rounding = sampling.rounding;
    const bool up = (rounding == Rounding::kHalfDown && fraction > 0.5F) ||
                    (rounding == Rounding::kHalfUp && fraction >= 0.5F) ||
                    (rounding == Rounding::kCeil && fraction > 0);
    return inside(static_cast<Index>(floorf(at)) + (up ? 1 : 0));
  }
  /// The weight of a tap at distance d, which is at most the reach.
  CAFFE_HOST_DEVICE double filter(double d) const {
    if (sampling.filter == Sampling::Filter::kLinear) return 1 - d;
    const double a = sampling.cubic_coefficient;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (((d - 5) * d + 8) * d - 4);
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

  /// Along an axis, the cells of `from` that a cell of `to` blends, and the weight of one of them.
  CAFFE_HOST_DEVICE Range terms(const Stretch& axis, Index cell) const {
    return transposed ? axis.readers(cell) : axis.sources(cell);
  }
  CAFFE_HOST_DEVICE float weight(const Stretch& axis, Index cell, Index term) const {
    return transposed ? axis.weight(term, cell) : axis.weight(cell, term);
  }

  CAFFE_HOST_DEVICE Index size() const { return to_view.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel at = to_view.pixel(i);
    const Range down = terms(rows, at.row);
    const Range across = terms(columns, at.column);
    float sum = 0;
    for (Index y = down.begin; y < down.end; ++y) {
      const float of_row = weight(rows, at.row, y);
      for (Index x = across.begin; of_row != 0 && x < across.end; ++x) {
        const float both = of_row * weight(columns, at.column, x);
        if (both != 0) sum += both * from[from_view.offset(at.image, at.channel, y, x)];
      }
    }
    to[i] = sum;
  }
};

}  // namespace caffe::ops
