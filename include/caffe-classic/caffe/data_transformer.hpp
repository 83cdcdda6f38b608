#pragma once

#include "blob.hpp"
#include "util/io.hpp"

namespace caffe {

/// Prepares images as a data layer does for a test: the central crop, less the mean, times the
/// scale.
template <typename Dtype>
class DataTransformer {
 public:
  DataTransformer(TransformationParameter settings, Phase phase) : settings_(std::move(settings)) {
    CHECK(phase == TEST || (settings_.crop_size() == 0 && !settings_.mirror()))
        << "random crops and mirroring are for training, which this interface lacks";
    if (!settings_.has_mean_file()) return;
    BlobProto mean;
    ReadProtoFromBinaryFileOrDie(settings_.mean_file(), &mean);
    mean_.FromProto(mean);
  }

  /// An image is a Datum that is not encoded, or a cv::Mat of 8 bits a channel.
  template <typename Image>
  void Transform(const Image& image, Blob<Dtype>* blob) const {
    write(image, 0, *blob);
  }
  template <typename Image>
  void Transform(const vector<Image>& images, Blob<Dtype>* blob) const {
    CHECK_LE(static_cast<int>(images.size()), blob->num()) << "the blob has too few items";
    for (std::size_t i = 0; i < images.size(); ++i) write(images[i], static_cast<int>(i), *blob);
  }

 private:
  void write(const Datum& datum, int item, Blob<Dtype>& blob) const {
    const string& bytes = datum.data();
    const int count = bytes.empty() ? datum.float_data_size() : static_cast<int>(bytes.size());
    CHECK(!datum.encoded() && count == datum.channels() * datum.height() * datum.width())
        << "a Datum must hold a value for each channel of each pixel";
    const auto pixel = [&](int c, int y, int x) -> Dtype {
      const int i = (c * datum.height() + y) * datum.width() + x;
      return bytes.empty() ? datum.float_data(i) : Dtype(static_cast<unsigned char>(bytes[i]));
    };
    write(pixel, datum.channels(), datum.height(), datum.width(), item, blob);
  }

  template <typename Mat>
  void write(const Mat& image, int item, Blob<Dtype>& blob) const {
    CHECK_EQ(image.depth(), 0) << "the image must have 8 bits a channel";
    const int channels = image.channels();
    const auto pixel = [&](int c, int y, int x) { return image.ptr(y)[x * channels + c]; };
    write(pixel, channels, image.rows, image.cols, item, blob);
  }

  template <typename Pixel>
  void write(const Pixel& pixel, int channels, int rows, int columns, int item,
             Blob<Dtype>& blob) const {
    const int height = blob.height();
    const int width = blob.width();
    const bool fits = settings_.crop_size() > 0 ? rows >= height && columns >= width
                                                : rows == height && columns == width;
    CHECK(fits && channels == blob.channels())
        << "an image of " << channels << " x " << rows << " x " << columns << " does not suit "
        << blob.shape_string();
    CHECK(mean_.count() == 0 || mean_.count() == channels * rows * columns)
        << "the mean is " << mean_.shape_string() << ", and the image is of another size";
    const int means = settings_.mean_value_size();
    CHECK(means <= 1 || means == channels) << "give one mean_value, or one for each channel";
    const Dtype* mean_image = mean_.count() > 0 ? mean_.cpu_data() : nullptr;
    const Dtype scale = settings_.scale();
    const int top = (rows - height) / 2;
    const int left = (columns - width) / 2;
    Dtype* next = blob.mutable_cpu_data() + blob.offset(item);
    for (int c = 0; c < channels; ++c) {
      const Dtype mean_value = means > 0 ? settings_.mean_value(c % means) : 0;
      for (int y = top; y < top + height; ++y) {
        for (int x = left; x < left + width; ++x) {
          const Dtype mean = mean_image ? mean_image[(c * rows + y) * columns + x] : mean_value;
          *next++ = (pixel(c, y, x) - mean) * scale;
        }
      }
    }
  }

  TransformationParameter settings_;
  Blob<Dtype> mean_;
};

}  // namespace caffe
