#include "layers/source/image_layer.hpp"

namespace caffe {

/// SegNet's source: images and label maps from a list of `image label_map` lines.
class DenseImageDataLayer final : public ImageLayer {
 public:
  explicit DenseImageDataLayer(const LayerSetup& setup) : ImageLayer(setup, open) {}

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
      return open_list_pair(std::move(images), std::move(labels), pixels);
    });
  }
};

template LayerPointer create<DenseImageDataLayer>(const LayerSetup&);

}  // namespace caffe
