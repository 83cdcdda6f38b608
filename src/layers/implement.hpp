// The headers and helpers that a layer's implementation needs.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "layers/interfaces.hpp"
#include "ops/channel.hpp"

namespace caffe {

template <class L>
LayerPointer create(const LayerSetup& setup) {
  return std::make_shared<L>(setup);
}

/// The base of a layer whose top has the shape of its bottom, element for element.
class ElementwiseLayer : public Layer {
 public:
  explicit ElementwiseLayer(bool differentiable = true)
      : Layer({.in_place = true, .differentiable = differentiable}) {}
  std::vector<Shape> infer(Shapes bottoms) const override { return {bottoms[0]}; }
  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
};

/// An `axis` field, which may count from the end. Errors point at its line.
class AxisSetting {
 public:
  explicit AxisSetting(const Settings& settings, std::string_view field = "axis")
      : axis_(settings.integer(field)), location_(settings.location(field)) {}

  int in(const Shape& shape) const {
    if (axis_ >= 0 && axis_ < shape.rank()) return static_cast<int>(axis_);
    return location_.with_context([&] { return shape.axis(axis_); });
  }

 private:
  Index axis_;
  SourceLocation location_;
};

/// The address of tensor i, or null if there are not that many.
inline float* data_or_null(Tensors tensors, std::size_t i) {
  return i < tensors.size() ? tensors[i].data() : nullptr;
}

/// A row of the first saved tensor, which is a matrix.
inline float* saved_row(const Call& call, Index row) {
  return call.saved[0].data() + row * call.saved[0].shape[1];
}

/// Copies between tensors of one size and layout, unless the plan has given them the same address.
inline void copy_values(Device& device, const Tensor& from, const Tensor& to) {
  if (from.address != to.address)
    device.run(ops::WeightedSum{.count = to.count(), .a = from.data(), .y = to.data()});
}

inline OwnedTensor constant_tensor(Device& device, const std::vector<float>& values) {
  OwnedTensor tensor(device, {std::ssize(values)});
  write(device, values, tensor);
  return tensor;
}

/// The labels that a tensor holds, with a fault raised for the first that is out of range.
inline ops::Labels checked(const Call& call, const Tensor& tensor, const ops::Labels& labels) {
  const Shape& shape = tensor.shape;
  call.device.run(ops::CheckLabels{
      {}, labels, shape.count(), shape.count(min(1, shape.rank()), shape.rank()), call.fault});
  return labels;
}

/// The integers in [first, end).
inline std::vector<Index> counting(Index first, Index end) {
  std::vector<Index> numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

inline void require_images(const Shape& shape) {
  if (shape.rank() != 4) fail("it needs a 4-D bottom, not ", shape);
}

/// Appends axes of size 1, until the shape has four.
inline Shape padded_to_images(const Shape& shape) {
  std::vector<Index> sizes = shape.sizes();
  sizes.resize(max(4, shape.rank()), 1);
  require_images(Shape(sizes));
  return Shape(sizes);
}

inline void require_same_shapes(Shapes bottoms) {
  for (const Shape& shape : bottoms) {
    if (shape != bottoms[0])
      fail("its bottoms must have one shape, but are ", join(bottoms, " and "));
  }
}

}  // namespace caffe
