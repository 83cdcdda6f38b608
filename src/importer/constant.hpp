// A tensor that is known before the net runs: weights, or a result of arithmetic on shapes.
#pragma once

#include <memory>
#include <string>

#include "core/tensor.hpp"

namespace caffe::importer {

using Indices = std::vector<Index>;

/// Rounds towards zero. A number beyond the range, such as an "open" end, becomes the limit.
Index to_index(double value);

/// A negative index counts from the end. Fails if it lies outside.
Index checked_index(Index index, Index size);

/// Copies share their values. Booleans are the integers 0 and 1.
class Constant {
 public:
  /// A single value stands for all the elements.
  Constant(Shape shape, std::vector<float> values);
  Constant(Shape shape, Indices values);

  static Constant real(double value) { return {Shape(), std::vector{static_cast<float>(value)}}; }
  static Constant list(const Indices& values) { return {{std::ssize(values)}, values}; }

  const Shape& shape() const { return shape_; }
  Index count() const { return shape_.count(); }
  bool is_integer() const { return integers_ != nullptr; }
  /// Whether one stored value stands for all.
  bool is_uniform() const { return stored() == 1; }
  Index stored() const { return is_integer() ? std::ssize(*integers_) : std::ssize(*reals_); }
  bool is_finite() const;
  bool is_all(double value) const;

  double operator[](Index i) const {
    if (is_uniform()) i = 0;
    return is_integer() ? static_cast<double>((*integers_)[i]) : (*reals_)[i];
  }
  Array array() const;

  /// The same values. A uniform constant takes any shape.
  Constant reshaped(const Shape& shape) const;

  bool operator==(const Constant& other) const;

  /// Whether its type has 8 bits, which sets the range of a quantization.
  enum class Bytes { kNone, kSigned, kUnsigned } bytes = Bytes::kNone;
  /// For weights that were stored as integers: the fields of their `qparam_w`.
  std::string quantization;

 private:
  void check_count() const;

  Shape shape_;
  std::shared_ptr<const std::vector<float>> reals_;
  std::shared_ptr<const Indices> integers_;
};

/// Maps positions in one shape to offsets in a tensor that has other strides.
struct Strides {
  /// Those of a tensor in row-major order.
  explicit Strides(const Shape& shape);
  /// Those that broadcast `from` over `to`, as NumPy does.
  Strides(const Shape& from, const Shape& to);

  Index offset(Index position) const;

  Indices sizes, steps;
  Index first = 0;
};

/// The shape to which NumPy broadcasts both. Fails if there is none.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace caffe::importer
