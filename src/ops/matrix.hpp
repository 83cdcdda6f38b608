#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

/// A dense row-major matrix, or the transpose of one.
struct Matrix {
  const float* values;
  bool transposed;
};

/// c (rows x columns) = a (rows x depth) b (depth x columns), or c plus that.
struct MatrixProduct {
  Index rows, columns, depth;
  Matrix a, b;
  float* c;
  bool accumulate;

  CAFFE_HOST_DEVICE Index size() const { return rows * columns; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index row = i / columns;
    const Index column = i % columns;
    float sum = 0;
    for (Index k = 0; k < depth; ++k) {
      sum += a.values[a.transposed ? k * rows + row : row * depth + k] *
             b.values[b.transposed ? column * depth + k : k * columns + column];
    }
    c[i] = accumulate ? c[i] + sum : sum;
  }
};

/// `count` products like the first, whose matrices follow one another in all three arrays.
struct BatchedProduct {
  Index count;
  MatrixProduct first;

  CAFFE_HOST_DEVICE MatrixProduct product(Index n) const {
    MatrixProduct nth = first;
    nth.a.values += n * first.rows * first.depth;
    nth.b.values += n * first.depth * first.columns;
    nth.c += n * first.size();
    return nth;
  }

  CAFFE_HOST_DEVICE Index size() const { return count * first.size(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const { product(i / first.size())(i % first.size()); }
};

}  // namespace caffe::ops
