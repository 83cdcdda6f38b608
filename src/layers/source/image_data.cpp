#include "layers/source/loading_layer.hpp"

namespace caffe {

/// Images and class numbers from a list of `path label` lines.
class ImageDataLayer final : public LoadingLayer {
 public:
  explicit ImageDataLayer(const LayerSetup& setup) : LoadingLayer(setup, open) {}

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("image_data_param");
    return settings.place("source").blame([&] {
      ImageList list = ImageList::read_labelled(settings.required_text("source"),
                                                settings.text("root_folder"), setup.problems);
      if (setup.problems == nullptr) list.require_files();
      return open_list(std::move(list), pixels);
    });
  }
};

template LayerPointer create<ImageDataLayer>(const LayerSetup&);

}  // namespace caffe
