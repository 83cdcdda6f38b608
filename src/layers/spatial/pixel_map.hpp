#pragma once

#include <array>
#include <optional>

#include "layers/layer_type.hpp"

namespace caffe {

/// Along one axis: pixel i of an image is centred on position `scale` i + `shift` of an earlier
/// one.
struct PixelMap {
  double scale = 1, shift = 0;
  double reach = 0;  ///< how far from there the pixels lie that it depends on

  PixelMap after(const PixelMap& earlier) const {
    return {earlier.scale * scale, earlier.scale * shift + earlier.shift,
            earlier.scale * reach + earlier.reach};
  }
};
using PixelMaps = std::array<PixelMap, 2>;  ///< for rows and columns

/// From the top of a layer that slides a window over images to its bottom; nothing for any other.
std::optional<PixelMaps> window_pixel_maps(const LayerSpec& layer);

/// Whether the layer crops to the size of its bottom 1 at the corner, because it has no offset.
bool crops_at_corner(const LayerSpec& layer);

}  // namespace caffe
