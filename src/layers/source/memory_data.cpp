#include "layers/source/array_layer.hpp"

namespace caffe {

/// Samples and labels that the program supplies. They are taken in order, wrapping around
/// at the end.
class MemoryDataLayer final : public ArrayLayer, public Feedable {
 public:
  explicit MemoryDataLayer(const LayerSetup& setup) : ArrayLayer({2, 2}) {
    const Settings settings = setup.block("memory_data_param");
    shape_ = {settings.at_least("batch_size", 1), settings.at_least("channels", 1),
              settings.at_least("height", 1), settings.at_least("width", 1)};
    set_batch_shapes({shape_, {shape_[0], 1, 1, 1}});
  }

  void feed(const Array& data, const Array& labels) override {
    const Index samples = std::ssize(labels.values);
    if (samples == 0 || samples % shape_[0] != 0 || data.shape != shape_.with(0, samples) ||
        std::ssize(data.values) != data.shape.count()) {
      fail("it needs whole batches of ", shape_, " and a label for each sample, not ", data.shape,
           " with ", samples, " labels");
    }
    arrays_ = {data, labels};
    first_pass_.reset();
  }

  void fetch(Index pass) override {
    if (arrays_.empty())
      fail(
          "it has no data: a program must call Net::set_input_arrays; with the caffe command, use "
          "an Input or data layer");
    first_pass_ = min(first_pass_.value_or(pass), pass);
    for (Index item = 0; item < shape_[0]; ++item)
      copy_row(arrays_, ((pass - *first_pass_) * shape_[0] + item) % arrays_[0].shape[0], item);
  }

 private:
  Shape shape_;
  std::vector<Array> arrays_;
  std::optional<Index> first_pass_;
};

template LayerPointer create<MemoryDataLayer>(const LayerSetup&);

}  // namespace caffe
