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

 private:
  /// Keeps the trial if the net accepts it.
  void attempt(const std::function<Shape(const Shape&)>& change);

  const Deployment& net_;
  std::vector<std::vector<Value>> trials_;  // the first is the net as it is
};

}  // namespace caffe
