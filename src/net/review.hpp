#pragma once

#include "net/graph.hpp"

namespace caffe {

/// Holds the data layers against the layers that score their labels. It fails for what cannot be
/// right, and warns of what is unlikely to be.
void review_labels(const Graph& graph);

}  // namespace caffe
