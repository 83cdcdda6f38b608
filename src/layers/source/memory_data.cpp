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
    set_batch_size(shape_[0]);
  }

  void set_batch_size(Index size) override {
    if (size < 1) fail("a batch cannot have ", size, " samples");
    shape_ = shape_.with(0, size);
    set_batch_shapes({shape_, {size, 1, 1, 1}});
    if (labels_.shape.count() % size != 0) data_ = labels_ = {};
  }

  void feed(const View<const float>& data, const View<const float>& labels) override {
    const Index samples = labels.shape.count();
    if (samples == 0 || samples % shape_[0] != 0 || data.shape != shape_.with(0, samples)) {
      fail("it needs whole batches of ", shape_, " and a label for each sample, not ", data.shape,
           " with ", samples, " labels");
    }
    data_ = data;
    labels_ = labels;
    first_pass_.reset();
  }

  void fetch(Index pass) override {
    if (data_.values == nullptr)
      fail(
          "it has no data: a program must give it samples, as with set_input_arrays; with the "
          "caffe "
          "command, use an Input or data layer");
    first_pass_ = min(first_pass_.value_or(pass), pass);
    for (Index item = 0; item < shape_[0]; ++item) {
      const Index row = ((pass - *first_pass_) * shape_[0] + item) % data_.shape[0];
      copy_row(0, data_.values, row, item);
      copy_row(1, labels_.values, row, item);
    }
  }

 private:
  Shape shape_;
  View<const float> data_, labels_;
  std::optional<Index> first_pass_;
};

template LayerPointer create<MemoryDataLayer>(const LayerSetup&);

}  // namespace caffe
