#include "layers/spatial/pixel_map.hpp"

#include "layers/spatial/sliding_window.hpp"
#include "layers/spatial/window_settings.hpp"

namespace caffe {
namespace {

PixelMap centre_of_window(Index extent, Index stride, Index pad) {
  return {static_cast<double>(stride), static_cast<double>(extent - 1 - 2 * pad) / 2,
          static_cast<double>(extent - 1) / 2};
}

}  // namespace

std::optional<PixelMaps> window_pixel_maps(const LayerSpec& layer) {
  PixelMaps maps;
  const Category category = category_of(layer);
  if (layer.type == "Pooling") {
    const Settings settings = layer.settings.block("pooling_param");
    if (settings.flag("global_pooling")) return std::nullopt;
    const SizePair kernel = read_size_pair(settings, "kernel", "kernel_size", 1, 0);
    const SizePair stride = read_size_pair(settings, "stride", "stride", 1, 1);
    const SizePair pad = read_size_pair(settings, "pad", "pad", 0, 0);
    for (const int axis : {0, 1})
      maps[axis] = centre_of_window(kernel[axis], stride[axis], pad[axis]);
    return maps;
  }
  if (category != Category::kConvolution && category != Category::kDeconvolution)
    return std::nullopt;
  const Settings settings = layer.settings.block("convolution_param");
  if (settings.integer("axis") != 1) return std::nullopt;
  for (const int axis : {0, 1}) {
    const ops::Window window = SlidingWindow(settings).along(axis, 2);
    const PixelMap map = centre_of_window(window.extent(), window.stride, window.pad);
    maps[axis] = category == Category::kConvolution
                     ? map
                     : PixelMap{1 / map.scale, -map.shift / map.scale, map.reach / map.scale};
  }
  return maps;
}

bool crops_at_corner(const LayerSpec& layer) {
  return layer.type == "Crop" && !layer.settings.block("crop_param").has("offset");
}

}  // namespace caffe
