// Rewriting a train/test net so that it runs without its data set.
#pragma once

#include "format/net_description.hpp"

namespace caffe {

/// Replaces the images by an input of shape `images`, and the labels by ones that fit their scores.
NetDescription with_synthetic_data(NetDescription net, const Shape& images);

}  // namespace caffe
