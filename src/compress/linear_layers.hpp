// The layers that compression works on: those whose top is their weights times their bottom.
#pragma once

#include "graph/graph.hpp"

namespace caffe {

enum class LinearKind { kConvolution, kDeconvolution, kInnerProduct };

std::optional<LinearKind> linear_kind(const Node& node);

/// Which channels each of a linear layer's weights connects.
struct LinearShape {
  LinearShape(const Graph& graph, const Node& node);

  struct Ends {
    Index input, output;
  };
  Ends ends(Index weight) const;

  LinearKind kind;
  Settings settings;
  int axis;  ///< of the channels, in both the bottom and the top
  Index inputs, outputs;
  Shape weights;
  bool inputs_first;  ///< the weights' first axis runs over the inputs
};

}  // namespace caffe
