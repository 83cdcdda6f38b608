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
    data.at_least("label_divide_factor", 1);
    geometry.label_divisor = read_side(data, "label_divide_factor");
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    return open_pairs(setup, setup.block("dense_image_data_param"), pixels);
  }
};

template LayerPointer create<DenseImageDataLayer>(const LayerSetup&);
template TransformConfig config_of<DenseImageDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
