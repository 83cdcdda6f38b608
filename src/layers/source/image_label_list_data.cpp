#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and label maps from two lists of files, paired by position.
class ImageLabelListDataLayer final : public ImageLayer {
 public:
  explicit ImageLabelListDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    const Settings data = layer.settings.block("image_label_data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file);
    read_label_geometry(layer, /*always_pads=*/true, config.geometry);
    config.pixels = Pixels::kColour;
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels /*always colour*/) {
    const Settings settings = setup.block("image_label_data_param");
    const bool one_folder =
        settings.text("image_dir").empty() && settings.text("label_dir").empty();
    const bool skips_unreadable = settings.flag("check_image_files");
    const auto read = [&](std::string_view field, std::string_view folder) {
      return settings.location(field).with_context([&] {
        ImageList list = ImageList::read_paths(settings.required_text(field),
                                               settings.text(one_folder ? "data_dir" : folder));
        if (!skips_unreadable && setup.problems == nullptr) list.require_files();
        return list;
      });
    };
    ImageList images = read("image_list_path", "image_dir");
    const SourcePointer source = open_list_pair(
        std::move(images), read("label_list_path", "label_dir"), Pixels::kColour, setup.problems);
    return skips_unreadable ? without_unreadable(source, setup.threads) : source;
  }
};

template LayerPointer create<ImageLabelListDataLayer>(const LayerSetup&);
template TransformConfig config_of<ImageLabelListDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
