#include "layers/source/image_layer.hpp"

namespace caffe {

/// Images and class numbers from an LMDB.
class DataLayer final : public ImageLayer {
 public:
  explicit DataLayer(const LayerSetup& setup) : ImageLayer(setup, open) {}

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("data_param");
    settings.skip("backend");  // the files tell
    return settings.location("source").with_context(
        [&] { return open_database(settings.required_text("source"), pixels); });
  }
};

template LayerPointer create<DataLayer>(const LayerSetup&);

}  // namespace caffe
