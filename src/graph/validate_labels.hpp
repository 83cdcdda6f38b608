#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// The message for a label that is out of range.
std::string label_out_of_range(float label, Index classes, const std::string& where);

/// Compares the data layers with the losses and metrics that read their labels. A definite error is
/// thrown, or added to `problems` if that is given. A likely mistake gets a warning.
void validate_labels(const Graph& graph, Problems* problems = nullptr);

}  // namespace caffe
