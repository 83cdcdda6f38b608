#pragma once

#include "../doppio/engine.hpp"
#include "../layer.hpp"
#include "../util/io.hpp"

namespace caffe {

/// Takes its batches from samples that the program supplies, wrapping around at their end.
template <typename Dtype>
class MemoryDataLayer : public Layer<Dtype> {
 public:
  MemoryDataLayer(const LayerParameter& settings, std::shared_ptr<doppio::Engine> engine, int index)
      : Layer<Dtype>(settings),
        engine_(std::move(engine)),
        index_(index),
        batch_size_(settings.memory_data_param().batch_size()) {}

  int batch_size() const { return batch_size_; }
  int channels() const { return this->layer_param().memory_data_param().channels(); }
  int height() const { return this->layer_param().memory_data_param().height(); }
  int width() const { return this->layer_param().memory_data_param().width(); }

  void set_batch_size(int size) {
    engine_->set_batch_size(index_, size);
    batch_size_ = size;
  }

  /// `count` is a whole number of batches. The net reads this memory in each later pass.
  void Reset(Dtype* data, Dtype* labels, int count) { engine_->feed(index_, data, labels, count); }

  /// Copies 8-bit OpenCV images, with the mean, scale and central crop of `transform_param`.
  template <typename Mat>
  void AddMatVector(const vector<Mat>& images, const vector<int>& labels) {
    CHECK_EQ(images.size(), labels.size()) << "each image needs a label";
    samples_.clear();
    for (const Mat& image : images) {
      CHECK_EQ(image.depth(), 0) << "the images must have 8 bits a channel";
      add(image.channels(), image.rows, image.cols,
          [&](int c, int y, int x) { return image.ptr(y)[x * image.channels() + c]; });
    }
    labels_.assign(labels.begin(), labels.end());
    Reset(samples_.data(), labels_.data(), static_cast<int>(labels_.size()));
  }

  /// The same for Datums, which must not be encoded.
  void AddDatumVector(const vector<Datum>& datums) {
    samples_.clear();
    labels_.clear();
    for (const Datum& datum : datums) {
      const string& bytes = datum.data();
      const std::size_t count = bytes.empty() ? datum.float_data_size() : bytes.size();
      CHECK(!datum.encoded() &&
            count == static_cast<std::size_t>(datum.channels()) * datum.height() * datum.width())
          << "a Datum must hold a value for each channel of each pixel";
      add(datum.channels(), datum.height(), datum.width(), [&](int c, int y, int x) -> Dtype {
        const int i = (c * datum.height() + y) * datum.width() + x;
        return bytes.empty() ? datum.float_data(i) : static_cast<unsigned char>(bytes[i]);
      });
      labels_.push_back(datum.label());
    }
    Reset(samples_.data(), labels_.data(), static_cast<int>(labels_.size()));
  }

 private:
  template <typename Pixel>
  void add(int planes, int rows, int columns, const Pixel& pixel) {
    const TransformationParameter& transform = this->layer_param().transform_param();
    const bool fits = transform.crop_size() > 0 ? rows >= height() && columns >= width()
                                                : rows == height() && columns == width();
    CHECK(fits && planes == channels())
        << "the layer cannot take an image of " << planes << " x " << rows << " x " << columns;
    if (transform.has_mean_file() && mean_.count() == 0) {
      BlobProto mean;
      ReadProtoFromBinaryFileOrDie(transform.mean_file(), &mean);
      mean_.FromProto(mean);
    }
    CHECK(mean_.count() == 0 || mean_.count() == planes * rows * columns)
        << "the mean is " << mean_.shape_string() << ", and the image is of another size";
    const int means = transform.mean_value_size();
    CHECK(means <= 1 || means == planes) << "give one mean_value, or one for each channel";
    const Dtype* mean_image = mean_.count() > 0 ? mean_.cpu_data() : nullptr;
    const int top = (rows - height()) / 2;
    const int left = (columns - width()) / 2;
    for (int c = 0; c < planes; ++c) {
      const Dtype mean_value = means > 0 ? transform.mean_value(c % means) : 0;
      for (int y = top; y < top + height(); ++y) {
        for (int x = left; x < left + width(); ++x) {
          const Dtype mean = mean_image ? mean_image[(c * rows + y) * columns + x] : mean_value;
          samples_.push_back((pixel(c, y, x) - mean) * transform.scale());
        }
      }
    }
  }

  std::shared_ptr<doppio::Engine> engine_;
  int index_, batch_size_;
  Blob<Dtype> mean_;
  vector<Dtype> samples_, labels_;
};

}  // namespace caffe
