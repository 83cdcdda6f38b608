#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Holds the data layers against the layers that score their labels. It fails for what cannot be
/// right, and warns of what is unlikely to be.
void validate_labels(const Graph& graph);

}  // namespace caffe
