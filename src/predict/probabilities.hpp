#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Whether a value holds probabilities, and not scores that still need a softmax. They stay
/// probabilities through layers that rearrange, pool or merge them.
bool holds_probabilities(const Graph& graph, ValueId id);

}  // namespace caffe
