#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and class numbers from an LMDB.
class DataLayer final : public ImageLayer {
 public:
  explicit DataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    config.pixels = data.flag("force_encoded_color") ? Pixels::kColour : read_forced_colour(layer);
    const std::optional<RandomResize>& resize = config.geometry.random_resize;
    if (!resize || resize->low == 0) config.database = data.text("source");
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("data_param");
    settings.skip("backend");  // the format is detected from the files
    const auto opener = setup.spec.tops.size() > 1 ? open_labelled_database : open_database;
    return settings.location("source").with_context(
        [&] { return opener(settings.required_text("source"), pixels); });
  }
};

template LayerPointer create<DataLayer>(const LayerSetup&);
template TransformConfig config_of<DataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
