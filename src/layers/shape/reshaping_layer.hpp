#pragma once

#include "layers/implement.hpp"

namespace caffe {

/// The base of the layers that only give their bottom another shape. In place, they cost nothing.
class ReshapingLayer : public Layer, public OnnxExportable {
 public:
  ReshapingLayer() : Layer({.in_place = true}) {}

  void forward(const Call& call) override {
    copy_values(call.device, call.bottoms[0], call.tops[0]);
  }
  void backward(const Call& call) override {
    copy_values(call.device, call.top_gradients[0], call.bottom_gradients[0]);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    const Replacement change = replacement(x);
    std::vector<Index> sizes = x.slice(0, change.first).sizes();
    for (const Index size : change.sizes)
      sizes.push_back(size != 0 ? size : x[x.axis(std::ssize(sizes))]);
    sizes.insert(sizes.end(), x.sizes().begin() + change.last, x.sizes().end());
    if (const auto inferred = std::ranges::find(sizes, -1); inferred != sizes.end()) {
      *inferred = 1;
      const Shape others(sizes);
      *inferred = others.count() > 0 ? x.count() / others.count()
                                     : count_unless_empty(x) / count_unless_empty(others);
    }
    if (Shape(sizes).count() != x.count())
      fail("a bottom of shape ", x, " cannot be given the sizes ", join(change.sizes, ", "),
           " from axis ", change.first, " on");
    return {Shape(sizes)};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name& x = onnx.bottoms[0];
    const Replacement change = replacement(onnx.shapes[0]);
    std::vector<Index> sizes(change.first, 0);
    sizes.insert(sizes.end(), change.sizes.begin(), change.sizes.end());
    if (change.last == onnx.shapes[0].rank()) return {onnx.reshape(x, sizes)};
    return {onnx("Reshape", {x, onnx.join({onnx.list(sizes),
                                           onnx.sizes(x, change.last, onnx.shapes[0].rank())})})};
  }

 protected:
  /// New sizes for axes [first, last). A 0 keeps the size at its position, and a -1 takes what is
  /// left.
  struct Replacement {
    int first, last;
    std::vector<Index> sizes;
  };
  virtual Replacement replacement(const Shape& x) const = 0;

 private:
  // The count that a shape would have with 1 for each 0.
  static Index count_unless_empty(const Shape& shape) {
    Index count = 1;
    for (const Index size : shape.sizes()) count *= max<Index>(size, 1);
    return count;
  }
};

}  // namespace caffe
