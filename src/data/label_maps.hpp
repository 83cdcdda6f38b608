#pragma once

#include "data/list_file.hpp"

namespace caffe {

/// Whether the first few files all hold small whole numbers, or indices into a palette of colours.
/// If they were read as ordinary images, those values would be rescaled, truncated or interpolated.
bool look_like_label_maps(const ImageList& list);

}  // namespace caffe
