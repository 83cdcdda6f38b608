#include <ostream>

#include "caffe/array.hpp"
#include "core/error.hpp"

namespace caffe {
namespace {

constexpr int kMaxRank = 32;
// Far beyond any memory, yet small enough that sums of byte counts cannot overflow.
constexpr Index kMaxCount = Index{1} << 40;

}  // namespace

Shape::Shape(std::vector<Index> sizes) : sizes_(std::move(sizes)) {
  if (rank() > kMaxRank) fail("a blob has ", rank(), " axes; the limit is ", kMaxRank);
  Index product = 1;
  for (const Index size : sizes_) {
    if (size < 0) fail("shape ", *this, " has a negative size");
    if (size > kMaxCount / product) fail("shape ", *this, " has more than 2^40 elements");
    if (size > 0) product *= size;
  }
}

Index Shape::count(int first, int last) const {
  Index product = 1;
  for (int i = first; i < last; ++i) product *= sizes_[i];
  return product;
}

int Shape::axis(Index axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail("axis ", axis, " does not exist in a blob of shape ", *this);
  }
  return static_cast<int>(axis < 0 ? axis + rank() : axis);
}

Shape Shape::with(int axis, Index size) const {
  std::vector<Index> sizes = sizes_;
  sizes.at(axis) = size;
  return Shape(std::move(sizes));
}

Shape Shape::slice(int first, int last) const {
  return Shape(std::vector<Index>(sizes_.begin() + first, sizes_.begin() + last));
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << (shape.rank() == 0 ? "scalar" : join(shape.sizes(), "x"));
}

}  // namespace caffe
