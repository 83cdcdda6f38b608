// Fitting an image of any size to a segmentation net, by probing the net's shape rules.
#pragma once

#include <opencv2/core/types.hpp>
#include <optional>

#include "core/frame.hpp"
#include "graph/graph.hpp"

namespace caffe {

/// Calls `build` with this size, and then with larger ones that nets usually take, until it does
/// not fail. Otherwise it gives the first error.
void build_at_some_size(cv::Size size, const std::function<void(cv::Size)>& build);

/// For each value, how many of the input's pixels lie between two of its own along axis 2 or 3; 0
/// if it does not grow with the input. Empty if the net works only at its present size.
std::vector<double> strides_of(Graph graph, ValueId input, int axis);

/// Empty if the output does not grow with the input.
std::optional<Frame> choose_frame(Graph graph, ValueId input, ValueId output, int axis, int length);

}  // namespace caffe
