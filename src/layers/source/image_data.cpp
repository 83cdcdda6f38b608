#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and class numbers from a list of `path label` lines.
class ImageDataLayer final : public ImageLayer {
 public:
  explicit ImageDataLayer(const LayerSetup& setup) : ImageLayer(setup, open) {}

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

}  // namespace caffe
