// Pooling. The backward passes gather, so that no two threads write one element.
#pragma once

#include "ops/elementwise.hpp"
#include "ops/window.hpp"

namespace caffe::ops {

struct Range {
  Index begin, end;
};

/// The real cells under window `out`. Rounding the output size up can leave the last one empty.
CAFFE_HOST_DEVICE inline Range cells(const Window& w, Index out) {
  const Index start = w.source(out, 0);
  return {max<Index>(start, 0), min(start + w.kernel, w.input)};
}

/// The windows that cover cell `in`.
CAFFE_HOST_DEVICE inline Range windows_over(const Window& w, Index in) {
  const Index shifted = in + w.pad;
  return {shifted < w.kernel ? 0 : (shifted - w.kernel) / w.stride + 1,
          min(shifted / w.stride + 1, w.output)};
}

struct PoolingGeometry {
  Index images, channels;
  Window rows, columns;
  Layout layout;
  bool sums = false;  ///< each window's sum is not divided by its area
  /// Only MaxPoolBackward reads the winners, so a back end may store them in a form of its own.
  bool private_winners = false;
  bool counts_padding = true;  ///< a window's area includes the padding that it covers

  CAFFE_HOST_DEVICE ImageView x() const {
    return {images, channels, rows.input, columns.input, layout};
  }
  CAFFE_HOST_DEVICE ImageView y() const {
    return {images, channels, rows.output, columns.output, layout};
  }
  /// An average never counts overhang beyond the padding.
  CAFFE_HOST_DEVICE float average_weight(Index row, Index column) const {
    if (sums) return 1;
    return 1 / static_cast<float>(length(rows, row) * length(columns, column));
  }
  CAFFE_HOST_DEVICE Index length(const Window& w, Index out) const {
    const Index margin = counts_padding ? w.pad : 0;
    const Index start = w.source(out, 0);
    return max<Index>(1, min(start + w.kernel, w.input + margin) - max(start, -margin));
  }
};

struct Peak {
  float value;
  std::int32_t position;  ///< row * width + column
};

/// The first maximum in row order of a window in one plane; 0 at position -1 if that is empty.
template <class Values>
CAFFE_HOST_DEVICE Peak peak_of(const Values& x, const ImageView& view, Index image, Index channel,
                               Range rows, Range columns) {
  Peak best{0, -1};
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      const float value = x[view.offset(image, channel, row, column)];
      if (best.position < 0 || value > best.value)
        best = {value, static_cast<std::int32_t>(row * view.columns + column)};
    }
  }
  return best;
}

template <class Values>
CAFFE_HOST_DEVICE float sum_of(const Values& x, const ImageView& view, Index image, Index channel,
                               Range rows, Range columns) {
  float sum = 0;
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = columns.begin; column < columns.end; ++column)
      sum += x[view.offset(image, channel, row, column)];
  }
  return sum;
}

struct MaxPool {
  PoolingGeometry geometry;
  ConstFloats x;
  Floats y;
  std::int32_t* winner;  ///< the position of each peak; optional

  CAFFE_HOST_DEVICE Index size() const { return geometry.y().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel out = geometry.y().pixel(i);
    const Peak peak = peak_of(x, geometry.x(), out.image, out.channel,
                              cells(geometry.rows, out.row), cells(geometry.columns, out.column));
    y[i] = peak.value;
    if (winner != nullptr) winner[i] = peak.position;
  }
};

struct AveragePool {
  PoolingGeometry geometry;
  ConstFloats x;
  Floats y;

  CAFFE_HOST_DEVICE Index size() const { return geometry.y().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel out = geometry.y().pixel(i);
    const float sum = sum_of(x, geometry.x(), out.image, out.channel, cells(geometry.rows, out.row),
                             cells(geometry.columns, out.column));
    y[i] = sum * geometry.average_weight(out.row, out.column);
  }
};

/// In training, it picks one cell of each window, with a probability proportional to its value. In
/// testing, it gives the expected value of that pick.
struct StochasticPool {
  PoolingGeometry geometry;
  const float* x;
  float* y;
  std::int32_t* winner;
  bool training;
  Random random;

  CAFFE_HOST_DEVICE Index size() const { return geometry.y().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel out = geometry.y().pixel(i);
    const Range rows = cells(geometry.rows, out.row);
    const Range columns = cells(geometry.columns, out.column);
    const Random draws = random.derive(out.image * geometry.channels + out.channel)
                             .derive(out.row)
                             .derive(out.column);
    float sum = 0;
    float squares = 0;
    float picked = 0;
    Index where = -1;
    for (Index row = rows.begin; row < rows.end; ++row) {
      for (Index column = columns.begin; column < columns.end; ++column) {
        const Index cell = row * geometry.columns.input + column;
        const float value = x[geometry.x().offset(out.image, out.channel, row, column)];
        sum += value;
        squares += value * value;
        if (where >= 0 && draws.uniform(cell) * sum >= value) continue;  // reservoir sampling
        picked = value;
        where = cell;
      }
    }
    const float expected = sum > 0 ? squares / sum : 0;
    y[i] = training ? picked : expected;
    winner[i] = static_cast<std::int32_t>(where);
  }
};

/// Sums `part(offset in y, row, column)` over the windows that cover `in`.
template <class Part>
CAFFE_HOST_DEVICE float gather_windows(const PoolingGeometry& geometry, const Pixel& in,
                                       Part part) {
  const Range rows = windows_over(geometry.rows, in.row);
  const Range columns = windows_over(geometry.columns, in.column);
  float sum = 0;
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index column = columns.begin; column < columns.end; ++column) {
      sum += part(geometry.y().offset(in.image, in.channel, row, column), row, column);
    }
  }
  return sum;
}

struct MaxPoolBackward {
  PoolingGeometry geometry;
  ConstFloats dy;
  const std::int32_t* winner;
  Floats dx;
  GradientTail tail = {};

  CAFFE_HOST_DEVICE Index size() const { return geometry.x().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Pixel in = geometry.x().pixel(i);
    const Index self = in.row * geometry.columns.input + in.column;
    const float sum = gather_windows(geometry, in, [&](Index out, Index /*row*/, Index /*column*/) {
      return winner[out] == self ? dy[out] : 0;
    });
    dx[i] = tail(sum, i);
  }
};

struct AveragePoolBackward {
  PoolingGeometry geometry;
  ConstFloats dy;
  Floats dx;
  GradientTail tail = {};

  CAFFE_HOST_DEVICE Index size() const { return geometry.x().count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const float sum =
        gather_windows(geometry, geometry.x().pixel(i), [&](Index out, Index row, Index column) {
          return dy[out] * geometry.average_weight(row, column);
        });
    dx[i] = tail(sum, i);
  }
};

struct PoolingMask : Elementwise<PoolingMask> {
  Index count;
  const std::int32_t* winner;
  float* mask;
  CAFFE_HOST_DEVICE void operator()(Index i) const { mask[i] = static_cast<float>(winner[i]); }
};

}  // namespace caffe::ops
