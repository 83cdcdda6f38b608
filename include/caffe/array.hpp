#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <vector>

#include "caffe/export.hpp"

namespace caffe {

/// Sizes, positions and counters.
using Index = std::int64_t;

/// The size of each axis, outermost first; images are (N, C, H, W). A scalar has no axes.
class CAFFE_EXPORT Shape {
 public:
  Shape() = default;
  /// Throws Error for a negative size, or for more axes or elements than a blob may have.
  explicit Shape(std::vector<Index> sizes);
  Shape(std::initializer_list<Index> sizes) : Shape(std::vector<Index>(sizes)) {}

  int rank() const { return static_cast<int>(sizes_.size()); }
  Index operator[](int axis) const { return sizes_.at(axis); }
  const std::vector<Index>& sizes() const { return sizes_; }

  /// The number of elements in the whole shape, or in axes [first, last).
  Index count() const { return count(0, rank()); }
  Index count(int first, int last) const;

  /// Resolves an axis that may count from the end (-1 is the last). Throws Error if there is none.
  int axis(Index axis) const;

  /// A copy with one axis resized.
  Shape with(int axis, Index size) const;
  /// Axes [first, last).
  Shape slice(int first, int last) const;

  friend bool operator==(const Shape& a, const Shape& b) { return a.sizes_ == b.sizes_; }
  friend bool operator!=(const Shape& a, const Shape& b) { return !(a == b); }

 private:
  std::vector<Index> sizes_;
};

/// Prints "128x3x72x72", or "scalar".
CAFFE_EXPORT std::ostream& operator<<(std::ostream& out, const Shape& shape);

/// Values in host memory, in row-major order.
struct Array {
  Shape shape;
  std::vector<float> values;
};

}  // namespace caffe
