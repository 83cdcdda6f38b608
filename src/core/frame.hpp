#pragma once

#include <functional>

namespace caffe {

/// Along one axis: how to pad an image for a segmentation net, and what the output then stands for.
struct Frame {
  int before, after;  ///< the padding
  int covered;        ///< the output spans this many pixels, from the image's first
};

/// Gives the frame for an image of this length along axis 2 or 3. Any thread may call it.
using Framing = std::function<Frame(int axis, int length)>;

}  // namespace caffe
