#pragma once

namespace caffe {

/// What an image file is read as. All but `kAsStored` turn it upright by its EXIF orientation.
enum class Pixels {
  kColour,          ///< 8-bit BGR
  kGrey,            ///< 8-bit
  kAsStored,        ///< grey, BGR or BGRA, in the file's own depth
  kLabels,          ///< class numbers in 8 or 16 bits; a palette of colours gives its indices
  kColourAndAlpha,  ///< 8-bit BGRA
  kFullDepth,       ///< grey or BGR, in the file's own depth
};

constexpr bool is_8_bit(Pixels pixels) {
  return pixels == Pixels::kColour || pixels == Pixels::kGrey || pixels == Pixels::kColourAndAlpha;
}

constexpr bool keeps_alpha(Pixels pixels) {
  return pixels == Pixels::kAsStored || pixels == Pixels::kColourAndAlpha;
}

}  // namespace caffe
