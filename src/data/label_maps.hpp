#pragma once

#include "data/list_file.hpp"

namespace caffe {

/// Whether the first few files all hold small whole numbers, or indices into a palette of colours.
/// Read as pictures, those would be rescaled, cut or blended.
bool look_like_label_maps(const ImageList& list);

}  // namespace caffe
