#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// The message for a label that is no class.
std::string label_out_of_range(float label, Index classes, const std::string& where);

/// Compares the data layers with the losses and metrics that read their labels. It fails for what
/// cannot be right, or adds that to `problems` if they are given, and warns of what is unlikely to
/// be.
void validate_labels(const Graph& graph, Problems* problems = nullptr);

}  // namespace caffe
