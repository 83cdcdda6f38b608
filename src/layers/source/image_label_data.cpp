#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and label maps from two LMDBs, paired by position.
class ImageLabelDataLayer final : public ImageLayer {
 public:
  explicit ImageLabelDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("image_label_data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    read_label_geometry(layer, /*always_pads=*/false, config.geometry);
    config.pixels = read_forced_colour(layer);
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("image_label_data_param");
    settings.skip("backend");  // the format is detected from the files
    if (settings.number("scale_prob") > 0) {
      settings.location("scale_prob")
          .warn(
              "images are rescaled as in ImageLabelListData; caffe-jacinto ignored scale_prob "
              "here");
    }
    const std::string images = settings.required_text("image_list_path");
    return open_database_pair(images, settings.required_text("label_list_path"), pixels,
                              setup.problems);
  }
};

template LayerPointer create<ImageLabelDataLayer>(const LayerSetup&);
template TransformConfig config_of<ImageLabelDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
