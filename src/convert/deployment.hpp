#pragma once

#include <functional>

#include "exec/executor.hpp"
#include "transform/image_input.hpp"

namespace caffe {

struct DeployOptions {
  std::vector<std::string> weights;
  std::vector<std::string> blobs;  ///< the outputs; see Subgraph
  std::optional<Shape> input_shape;
};

/// A trained net as it is shipped: Input layers first, and no data, loss or metric.
class Deployment {
 public:
  Deployment(const NetDescription& description, const NetContext& context,
             const DeployOptions& options);

  const Graph& graph() const { return net_->graph(); }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  /// What the data layer did to its images, which the user must now do, if that is known.
  const std::optional<ImageInput>& images() const { return images_; }
  /// The same as a sentence, or empty.
  std::string describe_input() const;

  std::vector<Array> parameters(const Node& node) const;

  /// A name for each value. Inputs and outputs keep theirs, and two values have the same one only
  /// where `in_place` lets a node's top 0 take over its bottom 0.
  std::vector<std::string> name_values(const std::function<bool(const Node&)>& in_place) const;

 private:
  Shape feed_shape(const Subgraph& subgraph, std::size_t feed, const NetContext& context,
                   const DeployOptions& options);

  std::optional<Executor> net_;
  std::vector<ValueId> inputs_, outputs_;
  std::optional<ImageInput> images_;
};

}  // namespace caffe
