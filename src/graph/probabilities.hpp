#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Whether a value is probabilities, or is made of them by layers with no weights that rearrange,
/// pool, merge or rescale them. If not, it is scores that still need a softmax.
bool derives_from_probabilities(const Graph& graph, ValueId id);

}  // namespace caffe
