#include "layers/source/image_layer.hpp"

namespace caffe {

/// SegNet's source: images and label maps from a list of `image label_map` lines.
class DenseImageDataLayer final : public ImageLayer {
 public:
  explicit DenseImageDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    refuse_crop_and_mirror(layer,
                           "use crop_height, crop_width and mirror in dense_image_data_param");
    const Settings data = layer.settings.block("dense_image_data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    config.pixels = read_colour(data);
    Geometry& geometry = config.geometry;
    read_resizing(data, geometry);
    if (read_crop(data, "crop_height", "crop_width", geometry)) geometry.random_crop = true;
    geometry.mirror = data.flag("mirror");
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("dense_image_data_param");
    return settings.location("source").with_context([&] {
      auto [images, labels] = ImageList::read_pairs(settings.required_text("source"),
                                                    settings.text("root_folder"), setup.problems);
      if (setup.problems == nullptr) {
        images.require_files();
        labels.require_files();
      }
      return open_list_pair(std::move(images), std::move(labels), pixels, setup.problems);
    });
  }
};

template LayerPointer create<DenseImageDataLayer>(const LayerSetup&);
template TransformConfig config_of<DenseImageDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
