#include "layers/source/loading_layer.hpp"

namespace caffe {

/// Images and class numbers from an LMDB.
class DataLayer final : public LoadingLayer {
 public:
  explicit DataLayer(const LayerSetup& setup) : LoadingLayer(setup, open) {}

 private:
  static SourcePointer open(const LayerSetup& setup, Pixels pixels) {
    const Settings settings = setup.block("data_param");
    settings.skip("backend");  // the files tell
    return settings.place("source").blame(
        [&] { return open_database(settings.required_text("source"), pixels); });
  }
};

template LayerPointer create<DataLayer>(const LayerSetup&);

}  // namespace caffe
