#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// In the Caffe of HED and of the first FCNs, a Crop has no settings: it works its offset out from
/// the windows between its two bottoms. This warns where that would not give 0, and says what it
/// would give.
void warn_of_misaligned_crops(const Graph& graph);

}  // namespace caffe
