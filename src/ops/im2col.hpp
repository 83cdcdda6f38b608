// Laying out each window of an image, of any number of axes, as a column of a matrix.
#pragma once

#include "ops/window.hpp"

namespace caffe::ops {

/// NCHW images and their matrix, which has a row for each channel and tap, and a column for
/// each window position.
struct Im2colGeometry {
  static constexpr int kMaxAxes = 6;

  Index images, channels;
  int rank;
  Window axes[kMaxAxes];
  bool one_matrix;  ///< [row][image][position], or else [image][row][position]

  CAFFE_HOST_DEVICE Index product(Index Window::*size) const {
    Index total = 1;
    for (int a = 0; a < rank; ++a) total *= axes[a].*size;
    return total;
  }
  CAFFE_HOST_DEVICE Index taps() const { return product(&Window::kernel); }
  CAFFE_HOST_DEVICE Index positions() const { return product(&Window::output); }
  CAFFE_HOST_DEVICE Index cells() const { return product(&Window::input); }
  CAFFE_HOST_DEVICE Index rows() const { return channels * taps(); }
};

struct Im2col {
  Im2colGeometry shape;
  const float* x;
  float* matrix;

  CAFFE_HOST_DEVICE Index size() const { return shape.images * shape.rows() * shape.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index line = i / shape.positions();
    const Index row = shape.one_matrix ? line / shape.images : line % shape.rows();
    const Index image = shape.one_matrix ? line % shape.images : line / shape.rows();
    Index position = i;
    Index tap = row;  // this is the channel once every axis is divided out
    Index cell = 0;
    Index stride = 1;
    for (int a = shape.rank - 1; a >= 0; --a) {
      const Window& w = shape.axes[a];
      const Index source = w.source(position % w.output, tap % w.kernel);
      if (!w.inside(source)) {
        matrix[i] = 0;
        return;
      }
      cell += source * stride;
      stride *= w.input;
      position /= w.output;
      tap /= w.kernel;
    }
    matrix[i] = x[(image * shape.channels + tap) * stride + cell];
  }
};

/// The transpose of Im2col: each cell is the sum of its copies.
struct Col2im {
  Im2colGeometry shape;
  const float* matrix;
  float* x;

  CAFFE_HOST_DEVICE Index size() const { return shape.images * shape.channels * shape.cells(); }

  /// The window position that puts `tap` on the cell, or -1.
  CAFFE_HOST_DEVICE Index reader(Index cell, Index tap) const {
    Index position = 0;
    Index stride = 1;
    for (int a = shape.rank - 1; a >= 0; --a) {
      const Window& w = shape.axes[a];
      const Index out = w.reader(cell % w.input, tap % w.kernel);
      if (out < 0) return -1;
      position += out * stride;
      stride *= w.output;
      cell /= w.input;
      tap /= w.kernel;
    }
    return position;
  }

  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index plane = i / shape.cells();
    const Index image = plane / shape.channels;
    const Index taps = shape.taps();
    float sum = 0;
    for (Index tap = 0; tap < taps; ++tap) {
      const Index position = reader(i, tap);
      const Index row = plane % shape.channels * taps + tap;
      if (position >= 0)
        sum += matrix[(shape.one_matrix ? row * shape.images + image : image * shape.rows() + row) *
                          shape.positions() +
                      position];
    }
    x[i] = sum;
  }
};

}  // namespace caffe::ops
