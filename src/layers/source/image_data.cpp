#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and class numbers from a list of `path label` lines.
class ImageDataLayer final : public ImageLayer {
 public:
  explicit ImageDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("image_data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    config.geometry.short_side = read_side(data, "short_side");
    if (config.geometry.short_side == 0) read_resizing(data, config.geometry);
    config.pixels = read_colour(data);
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("image_data_param");
    return settings.location("source").with_context([&] {
      ImageList list = ImageList::read_labelled(settings.required_text("source"),
                                                settings.text("root_folder"), setup.problems);
      if (setup.problems == nullptr) list.require_files();
      return open_list(std::move(list), pixels);
    });
  }
};

template LayerPointer create<ImageDataLayer>(const LayerSetup&);
template TransformConfig config_of<ImageDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
