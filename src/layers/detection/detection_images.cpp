#include "layers/detection/detection_images.hpp"

#include "format/image_sizes.hpp"

namespace caffe {
namespace {

Box place_in_input(const ImageSize& image, const Settings& resize) {
  const std::string mode = resize.text("resize_mode");
  const bool pads = mode == "FIT_LARGE_SIZE_AND_PAD";
  const bool has_units = mode == "FIT_SMALL_SIZE" && resize.integer("width_scale") > 0 &&
                         resize.integer("height_scale") > 0;
  if (!pads && !has_units) return {0, 0, 1, 1};

  const auto size = [&](const char* field) {
    return static_cast<double>(resize.at_least(field, 1));
  };
  const auto [fitting, covering] =
      std::minmax({size("width") / image.width, size("height") / image.height});
  const double scale = pads ? fitting : covering;
  const auto width = static_cast<float>(image.width * scale / size(pads ? "width" : "width_scale"));
  const auto height =
      static_cast<float>(image.height * scale / size(pads ? "height" : "height_scale"));
  if (!pads) return {0, 0, width, height};
  return {(1 - width) / 2, (1 - height) / 2, (1 + width) / 2, (1 + height) / 2};
}

}  // namespace

ListedImages::ListedImages(const Settings& block) {
  const Settings resize = block.block("resize_param");
  const std::vector<ImageSize> sizes = block.location("name_size_file").with_context([&] {
    return read_image_sizes(block.text("name_size_file"));
  });
  for (const ImageSize& image : sizes) {
    names.push_back(image.name);
    originals.push_back({static_cast<float>(image.width), static_cast<float>(image.height),
                         place_in_input(image, resize)});
  }
}

}  // namespace caffe
