// Deciding which gradients a backward pass computes.
#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Fails for a net that has nothing to minimize.
void require_loss(const Graph& graph);

/// Marks the gradients that lead from a loss to something that learns. `forced` asks for all that
/// exist, the inputs' too.
void mark_gradients(Graph& graph, bool forced);

}  // namespace caffe
