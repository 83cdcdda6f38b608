#include "layers/detection/detection_images.hpp"

#include "data/transforms/transforms.hpp"
#include "format/image_sizes.hpp"
#include "layers/source/transform_settings.hpp"

namespace caffe {

ListedImages::ListedImages(const Settings& block) {
  const bool stretches = block.block("resize_param").text("resize_mode") == "WARP";
  const std::optional<Resizing> resizing = stretches ? std::nullopt : read_resize_param(block);
  const std::vector<ImageSize> sizes = block.location("name_size_file").with_context([&] {
    return read_image_sizes(block.text("name_size_file"));
  });
  for (const ImageSize& image : sizes) {
    names.push_back(image.name);
    originals.push_back(
        {static_cast<float>(image.width), static_cast<float>(image.height),
         resizing ? placement({image.width, image.height}, *resizing) : Box{0, 0, 1, 1}});
  }
}

}  // namespace caffe
