// Gathering, scattering and summing the rows of a matrix.
#pragma once

#include "ops/function.hpp"
#include "ops/labels.hpp"

namespace caffe::ops {

/// y[i] = table[index i]; a row of zeros for an index out of range.
struct GatherRows {
  Labels indices;
  Index count, width;
  const float* table;
  float* y;

  CAFFE_HOST_DEVICE Index size() const { return count * width; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Index row = indices.at(i / width);
    y[i] = row >= 0 ? table[row * width + i % width] : 0;
  }
};

/// table[index i] += y[i]. Each call has a column to itself, so repeated indices add in order.
struct AddToRows {
  Labels indices;
  Index count, width;
  const float* y;
  float* table;

  CAFFE_HOST_DEVICE Index size() const { return width; }
  CAFFE_HOST_DEVICE void operator()(Index column) const {
    for (Index i = 0; i < count; ++i) {
      if (const Index row = indices.at(i); row >= 0)
        table[row * width + column] += y[i * width + column];
    }
  }
};

/// The positions of the values that are not zero.
struct ListNonZero {
  Index count;
  const float* values;
  float* positions;

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    float* next = positions;
    for (Index i = 0; i < count; ++i) {
      if (values[i] != 0) *next++ = static_cast<float>(i);
    }
  }
};

/// y[position] = factor times the sum of f(x) along an axis.
struct SumAlong : Reduction<double> {
  AxisView view;
  Function f;
  float factor;
  const float* x;
  float* y;

  CAFFE_HOST_DEVICE Index segments() const { return view.positions(); }
  CAFFE_HOST_DEVICE Index length() const { return view.size; }
  CAFFE_HOST_DEVICE double term(Index position, Index i) const {
    return f.value(x[view.offset(position, i)]);
  }
  CAFFE_HOST_DEVICE void finish(Index position, double total) const {
    y[position] = static_cast<float>(factor * total);
  }
};

}  // namespace caffe::ops
