#pragma once

#include "graph/context.hpp"

namespace caffe {

/// Makes a context build segmentation nets that score whole images, one at a time. As in `predict`,
/// an image is padded to a size that the net takes, and the scores are brought to its own size.
void score_whole_images(NetContext& context);

}  // namespace caffe
