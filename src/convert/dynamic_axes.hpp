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
  using Change = std::function<Shape(const Shape&)>;

  /// Infers the shapes in `graph`, a copy of the net, for that change to the net's inputs.
  bool accepts(Graph& graph, const Change& change) const;
  /// The smallest steps in which the images can grow along an axis; 0 if there are none.
  Index growth_step(int axis) const;
  /// Keeps the trial if the net accepts it.
  void attempt(const Change& change);
  /// Likewise for one input alone, since a list, as of regions, need not grow with the batch.
  void attempt_more_rows(ValueId id);

  const Deployment& net_;
  std::vector<std::vector<Value>> trials_;  // the first is the net as it is
};

}  // namespace caffe
