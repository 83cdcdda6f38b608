#pragma once

#include "caffe/array.hpp"

namespace caffe {

/// Values in host memory that something else owns, in row-major order.
template <class Value>
struct View {
  Value* begin() const { return values; }
  Value* end() const { return values + shape.count(); }
  Value& operator[](Index i) const { return values[i]; }

  Shape shape;
  Value* values = nullptr;
};

}  // namespace caffe
