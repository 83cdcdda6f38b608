#include "layers/source/image_layer.hpp"

namespace caffe {

/// Lines of text from a list of `path label label ...`, scaled to one height and padded to the
/// widest of the batch. Top 1 is N x L labels, padded with the blank. Top 2 is the valid lengths:
/// the fraction of the width that each line takes.
class TextLineDataLayer final : public ImageLayer {
 public:
  explicit TextLineDataLayer(const LayerSetup& setup)
      : ImageLayer(setup, read_config(setup.spec, MeanFile::kRead), open) {}

  static TransformConfig read_config(const LayerSpec& layer, MeanFile mean_file) {
    refuse_crop_and_mirror(layer, "the labels would no longer fit the line");
    const Settings data = layer.settings.block("text_line_data_param");
    TransformConfig config = read_common_settings(layer, data, mean_file, Reframing::kOnlyWidth);
    for (const char* field : {"height", "width_multiple"}) data.at_least(field, 1);
    config.pixels = read_colour(data);
    config.geometry.line_height = read_side(data, "height");
    config.lines = {read_side(data, "width_multiple"), read_side(data, "blank_label")};
    return config;
  }

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("text_line_data_param");
    return settings.location("source").with_context([&] {
      ImageList list = ImageList::read_sequences(
          settings.required_text("source"), settings.text("root_folder"),
          static_cast<int>(settings.integer("blank_label")), setup.problems);
      if (setup.problems == nullptr) list.require_files();
      return open_list(std::move(list), pixels);
    });
  }
};

template LayerPointer create<TextLineDataLayer>(const LayerSetup&);
template TransformConfig config_of<TextLineDataLayer>(const LayerSpec&, MeanFile);

}  // namespace caffe
