#include "importer/constant.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "ops/broadcasting.hpp"

namespace caffe::importer {

Index to_index(double value) {
  constexpr double kLimit = 0x1p61;  // a sum of two cannot overflow
  return std::isnan(value) ? 0 : static_cast<Index>(std::clamp(value, -kLimit, kLimit));
}

Index checked_index(Index index, Index size) {
  if (index < -size || index >= size) fail("index ", index, " lies outside an axis of size ", size);
  return index < 0 ? index + size : index;
}

Constant::Constant(Shape shape, std::vector<float> values)
    : shape_(std::move(shape)), reals_(std::make_shared<std::vector<float>>(std::move(values))) {
  check_count();
}

Constant::Constant(Shape shape, Indices values)
    : shape_(std::move(shape)), integers_(std::make_shared<Indices>(std::move(values))) {
  check_count();
}

void Constant::check_count() const {
  if (!is_uniform() && stored() != count())
    fail(counted(stored(), "value"), " cannot have the shape ", shape_);
}

bool Constant::is_finite() const {
  return is_integer() || std::ranges::all_of(*reals_, [](float x) { return std::isfinite(x); });
}

bool Constant::is_all(double value) const {
  for (Index i = 0; i < stored(); ++i) {
    if ((*this)[i] != value) return false;
  }
  return true;
}

Array Constant::array() const {
  if (!is_integer() && !is_uniform()) return {shape_, *reals_};
  Array array{shape_, std::vector<float>(count())};
  for (Index i = 0; i < std::ssize(array.values); ++i)
    array.values[i] = static_cast<float>((*this)[i]);
  return array;
}

Constant Constant::reshaped(const Shape& shape) const {
  Constant result = *this;
  result.shape_ = shape;
  result.check_count();
  if (shape != shape_) result.quantization.clear();
  return result;
}

bool Constant::operator==(const Constant& other) const {
  const auto same = [](const auto& a, const auto& b) { return a == b || (a && b && *a == *b); };
  return shape_ == other.shape_ && same(reals_, other.reals_) && same(integers_, other.integers_);
}

Strides::Strides(const Shape& shape) : sizes(shape.sizes()) {
  for (int axis = 0; axis < shape.rank(); ++axis)
    steps.push_back(shape.count(axis + 1, shape.rank()));
}

Strides::Strides(const Shape& from, const Shape& to) : Strides(with_rank(from, to.rank())) {
  for (int axis = 0; axis < to.rank(); ++axis) {
    if (sizes[axis] == 1) steps[axis] = 0;
  }
  sizes = to.sizes();
}

Index Strides::offset(Index position) const {
  Index result = first;
  for (std::size_t axis = sizes.size(); axis-- > 0 && position > 0; position /= sizes[axis])
    result += position % sizes[axis] * steps[axis];
  return result;
}

Shape broadcast(const Shape& a, const Shape& b) {
  const std::optional<Shape> both = ops::broadcast_shape(a, b);
  if (!both) fail("the shapes ", a, " and ", b, " cannot be broadcast to one");
  return *both;
}

}  // namespace caffe::importer
