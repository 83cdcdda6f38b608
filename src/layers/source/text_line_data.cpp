#include "layers/source/image_layer.hpp"

namespace caffe {

/// Lines of text from a list of `path label label ...`, scaled to one height and padded to the
/// widest of the batch. Top 1 is N x L labels, padded with the blank; top 2, the share of the width
/// that each line fills.
class TextLineDataLayer final : public ImageLayer {
 public:
  explicit TextLineDataLayer(const LayerSetup& setup) : ImageLayer(setup, open) {}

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

}  // namespace caffe
