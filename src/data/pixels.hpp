#pragma once

namespace caffe {

/// What an image file is read as.
enum class Pixels {
  kColour,    ///< 8-bit BGR, turned upright
  kGrey,      ///< 8-bit, turned upright
  kAsStored,  ///< colour or grey, as the file stores it
  kLabels,    ///< class numbers in 8 or 16 bits, never converted; a palette gives its indices
};

}  // namespace caffe
