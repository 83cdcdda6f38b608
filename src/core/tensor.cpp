#include "core/tensor.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <cmath>

namespace caffe {

Index TensorType::stride(int axis) const {
  const Index nchw = shape.count(axis + 1, shape.rank());
  if (layout == Layout::kNchw || axis == 0) return nchw;
  return axis == 1 ? 1 : nchw * shape[1];
}

AxisView TensorType::around(int axis) const {
  const Index inner = stride(axis);
  return {count() / max<Index>(shape[axis] * inner, 1), shape[axis], inner};
}

void Tensor::wrong_element(Element asked) const {
  constexpr const char* kNames[] = {"float32", "float64", "int32", "bfloat16"};
  LOG(FATAL) << "a " << kNames[static_cast<int>(element)] << " tensor of shape " << shape
             << " is used as " << kNames[static_cast<int>(asked)];
}

bool all_finite(const Array& array) {
  return std::ranges::all_of(array.values, [](float value) { return std::isfinite(value); });
}

bool layouts_coincide(const Shape& shape) {
  return shape.rank() != 4 || shape[1] == 1 || shape.count(2, 4) == 1;
}

Shape with_rank(const Shape& shape, int rank) {
  std::vector<Index> sizes(std::max(0, rank - shape.rank()), 1);
  sizes.insert(sizes.end(), shape.sizes().begin(), shape.sizes().end());
  return Shape(sizes);
}

}  // namespace caffe
