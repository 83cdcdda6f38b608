#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "caffe/array.hpp"
#include "core/floats.hpp"
#include "core/layout.hpp"

namespace caffe {

/// With axes of size 1 put in front, until it has `rank`.
Shape with_rank(const Shape& shape, int rank);

enum class Element { kFloat32, kFloat64, kInt32, kBfloat16 };

template <class T>
constexpr Element element_of() {
  if constexpr (std::is_same_v<T, float>) {
    return Element::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return Element::kFloat64;
  } else {
    static_assert(std::is_same_v<T, std::int32_t>, "no tensor has this element type");
    return Element::kInt32;
  }
}

/// Everything about a tensor but its address.
struct TensorType {
  Shape shape;
  Layout layout = Layout::kNchw;
  Element element = Element::kFloat32;

  Index count() const { return shape.count(); }
  std::size_t bytes() const {
    return count() * (element == Element::kFloat64 ? 8 : element == Element::kBfloat16 ? 2 : 4);
  }
  bool holds_floats() const {
    return element == Element::kFloat32 || element == Element::kBfloat16;
  }

  /// The axis that is stored i-th, counted from the outermost.
  int stored_axis(int i) const { return layout == Layout::kNchw || i == 0 ? i : i % 3 + 1; }
  /// The distance in elements between neighbours along `axis`.
  Index stride(int axis) const;
  AxisView around(int axis) const;
  /// The view in which each channel of each sample is a channel of its own.
  ChannelView around_sample_channels() const {
    const AxisView all = around(1);
    return {{all.outer / shape[0], all.size, all.inner}, shape[0]};
  }
  /// A view whose `offset(position, channel)` is where an element of this tensor would lie in NCHW.
  AxisView nchw_order() const {
    return layout == Layout::kNchw ? AxisView{count(), 1, 1} : TensorType{shape}.around(1);
  }
  ImageView images() const { return {shape[0], shape[1], shape[2], shape[3], layout}; }
};

/// A view of device memory. Without an address it stands for a shape alone.
struct Tensor : TensorType {
  void* address = nullptr;

  explicit operator bool() const { return address != nullptr; }

  /// Asking for a type other than the tensor's is a bug, and aborts the program.
  template <class T = float>
  T* data() const {
    if (element != element_of<T>()) wrong_element(element_of<T>());
    return static_cast<T*>(address);
  }
  /// For the operations that take float32 and bfloat16 alike.
  Floats floats() const {
    if (!holds_floats()) wrong_element(Element::kFloat32);
    return {static_cast<float*>(address), element == Element::kBfloat16};
  }
  [[noreturn]] void wrong_element(Element asked) const;
};

bool all_finite(const Array& array);

/// Whether the two layouts store this shape identically.
bool layouts_coincide(const Shape& shape);

}  // namespace caffe
