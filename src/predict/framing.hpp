// Fitting an image of any size to a segmentation net, by probing the net's shape rules.
#pragma once

#include <optional>

#include "graph/graph.hpp"

namespace caffe {

/// Along one axis: how to pad an image, and what the output then stands for.
struct Frame {
  int before, after;  ///< the padding
  int covered;        ///< the output spans this many pixels, from the image's first
};

/// Empty if the net works only at the size that it was built for.
std::optional<Frame> choose_frame(Graph graph, ValueId input, ValueId output, int axis, int length);

}  // namespace caffe
