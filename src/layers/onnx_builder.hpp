// How a layer says what it computes in ONNX's operators (set 17), without ONNX's headers.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "caffe/array.hpp"

namespace caffe {

using Name = std::string;
using Names = std::vector<Name>;

class OnnxBuilder {
 public:
  struct Attribute {
    const char* name;
    std::variant<Index, float, std::string, std::vector<Index>> value;
  };
  using Attributes = std::vector<Attribute>;
  /// Values of Cast's attribute "to".
  static constexpr Index kFloat = 1, kInteger = 7;

  virtual ~OnnxBuilder() = default;

  virtual Names apply(const std::string& op, const Names& inputs, const Attributes& attributes,
                      std::size_t outputs) = 0;
  virtual Name floats(const Array& array) = 0;
  virtual Name integers(const Shape& shape, const std::vector<Index>& values) = 0;
  /// Whole numbers, as 8-bit integers.
  virtual Name bytes(const Array& array, bool is_signed) = 0;
  /// Marks the model as valid only for images of the current size.
  virtual void fix_sizes() = 0;

  Name operator()(const std::string& op, const Names& inputs, const Attributes& attributes = {}) {
    return apply(op, inputs, attributes, 1)[0];
  }
  template <class Entry>
  Name matrix(Index rows, Index columns, const Entry& entry) {
    Array array{{rows, columns}};
    for (Index i = 0; i < rows * columns; ++i)
      array.values.push_back(static_cast<float>(entry(i / columns, i % columns)));
    return floats(array);
  }
  Name number(float value) { return floats({Shape(), {value}}); }
  Name integer(Index value) { return integers(Shape(), {value}); }
  Name list(const std::vector<Index>& values) { return integers({std::ssize(values)}, values); }
  Name to_float(const Name& x) { return (*this)("Cast", {x}, {{"to", kFloat}}); }
  Name join(const Names& parts, Index axis = 0) {
    return (*this)("Concat", parts, {{"axis", axis}});
  }
  Name reshape(const Name& x, const std::vector<Index>& sizes) {
    return (*this)("Reshape", {x, list(sizes)});
  }
  Name slice(const Name& x, Index axis, Index begin, Index end) {
    return (*this)("Slice", {x, list({begin}), list({end}), list({axis})});
  }
  /// The sizes of axes [first, last), whatever they are when the model runs.
  Name sizes(const Name& x, Index first, Index last) {
    return first == last ? list({}) : (*this)("Shape", {x}, {{"start", first}, {"end", last}});
  }
  Name affine(const Name& x, float scale, float shift) {
    const Name scaled = scale != 1 ? (*this)("Mul", {x, number(scale)}) : x;
    return shift != 0 ? (*this)("Add", {scaled, number(shift)}) : scaled;
  }
  /// A parameter with `trailing_axes` axes of size 1 appended, so that it broadcasts over them.
  Name parameter(std::size_t i, int trailing_axes = 0) {
    if (i == 0 && !weights.empty()) return weights;
    std::vector<Index> padded = params[i].shape.sizes();
    padded.resize(padded.empty() ? 0 : padded.size() + trailing_axes, 1);
    return floats({Shape(padded), params[i].values});
  }

  // The layer that is being exported.
  Names bottoms;
  std::vector<Shape> shapes;           ///< of the bottoms, as the net declares them
  std::vector<std::string> producers;  ///< the types of the layers that make them
  std::size_t tops = 0;
  std::vector<Array> params;
  Name weights;  ///< if set, it stands for parameter 0
};

}  // namespace caffe
