// Deciding which gradients a backward pass computes.
#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Fails for a net that has nothing to minimize.
void require_loss(const Graph& graph);

/// Marks the gradients on paths from a loss to a learned parameter. With `forced`, it marks all
/// that exist, including those of the inputs.
void mark_gradients(Graph& graph, bool forced);

}  // namespace caffe
