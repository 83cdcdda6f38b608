// Arithmetic with NumPy's broadcasting, and reductions over any axes. Each is the other's gradient.
#pragma once

#include "ops/grid.hpp"

namespace caffe::ops {

/// The greater of the two, or whichever is NaN.
CAFFE_HOST_DEVICE inline float max_or_nan(float a, float b) { return a > b || a != a ? a : b; }

/// y = a (operation) b. y may be an operand that is not broadcast.
struct Combine {
  /// The last two give 1 or 0.
  enum class Kind { kAdd, kSubtract, kMultiply, kDivide, kMax, kMin, kAtLeast, kAbove };

  Kind kind;
  ConstFloats a;
  ConstFloats b;
  Floats y;
  Grid grid;  ///< in y's order

  CAFFE_HOST_DEVICE float value(float u, float v) const {
    switch (kind) {  // clang-format off
      case Kind::kAdd:      return u + v;
      case Kind::kSubtract: return u - v;
      case Kind::kMultiply: return u * v;
      case Kind::kDivide:   return u / v;
      case Kind::kMax:      return max_or_nan(u, v);
      case Kind::kMin:      return -max_or_nan(-u, -v);
      case Kind::kAtLeast:  return u >= v ? 1 : 0;
      case Kind::kAbove:    return u > v ? 1 : 0;
    }  // clang-format on
    return 0;
  }

  CAFFE_HOST_DEVICE Index size() const { return grid.count(); }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const Grid::Offsets at = grid.offsets(i);
    y[i] = value(a[at.a], b[at.b]);
  }
};

/// A total that keeps the greatest of its terms.
struct Greatest {
  float value = -INFINITY;

  CAFFE_HOST_DEVICE Greatest& operator+=(const Greatest& other) {
    value = max_or_nan(value, other.value);
    return *this;
  }
  CAFFE_HOST_DEVICE explicit operator double() const { return value; }
};

/// y = factor times the total of sign a b over the reduced axes. A minimum is the Greatest with a
/// sign and a factor of -1.
template <class T>
struct ReduceAxes : Reduction<T> {
  ConstFloats a;
  ConstFloats b = nullptr;  ///< optional
  float sign = 1, factor = 1;
  Floats y;
  Grid kept;  ///< in y's order
  Grid reduced;

  CAFFE_HOST_DEVICE Index segments() const { return kept.count(); }
  CAFFE_HOST_DEVICE Index length() const { return reduced.count(); }
  CAFFE_HOST_DEVICE T term(Index segment, Index i) const {
    const Grid::Offsets first = kept.offsets(segment);
    const Grid::Offsets at = reduced.offsets(i);
    return T{sign * a[first.a + at.a] * (b != nullptr ? b[first.b + at.b] : 1)};
  }
  CAFFE_HOST_DEVICE void finish(Index segment, const T& total) const {
    y[segment] = static_cast<float>(factor * static_cast<double>(total));
  }
};

}  // namespace caffe::ops
