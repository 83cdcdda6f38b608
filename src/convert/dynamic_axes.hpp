#pragma once

#include "convert/deployment.hpp"

namespace caffe {

/// The dynamic axes of an ONNX export, found by running shape inference on other input sizes.
class DynamicAxes {
 public:
  DynamicAxes(const Deployment& net, bool images_may_vary);

  /// "batch", "height" or "width" for an axis that has the size of that axis of the inputs, "" for
  /// one that varies in another way, and nothing for one that is fixed.
  std::optional<std::string> symbol(ValueId value, int axis) const;

  /// A sentence that says which heights and widths the net takes; empty if it takes any.
  std::string size_rule() const;

 private:
  /// The values' shapes after that change to the inputs; nothing if the net does not accept it.
  std::optional<std::vector<Value>> shapes_after(
      const std::function<Shape(const Shape&)>& change) const;
  /// The smallest steps in which the images can grow along an axis; 0 if there are none.
  Index growth_step(int axis) const;
  /// Keeps the trial if the net accepts it.
  void attempt(const std::function<Shape(const Shape&)>& change);

  const Deployment& net_;
  std::vector<std::vector<Value>> trials_;  // the first is the net as it is
};

}  // namespace caffe
