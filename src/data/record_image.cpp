#include "data/record_image.hpp"

#include <opencv2/core.hpp>

#include "core/error.hpp"

namespace caffe {
namespace {

// Views of the planes of a CHW array. They do not own its memory.
std::vector<cv::Mat> planes_of(const void* nchw, int depth, int channels, cv::Size size) {
  auto* bytes = static_cast<uchar*>(const_cast<void*>(nchw));
  const std::size_t plane_bytes = std::size_t{1} * size.area() * CV_ELEM_SIZE1(depth);
  std::vector<cv::Mat> planes(channels);
  for (int c = 0; c < channels; ++c) planes[c] = cv::Mat(size, depth, bytes + c * plane_bytes);
  return planes;
}

void split_into(const cv::Mat& image, void* nchw) {
  const int area = size_of(image).area();
  if (has_channel_axis(image)) {
    const cv::Mat pixels = image.isContinuous() ? image : image.clone();
    cv::transpose(pixels.reshape(1, {area, channels_of(image)}),
                  cv::Mat(channels_of(image), area, image.depth(), nchw));
  } else {
    cv::split(image, planes_of(nchw, image.depth(), image.channels(), image.size()).data());
  }
}

}  // namespace

cv::Mat interleave(const void* nchw, int depth, int channels, cv::Size size) {
  check_image_size(size.width, size.height);
  cv::Mat image;
  if (channels > CV_CN_MAX) {
    cv::transpose(cv::Mat(channels, size.area(), depth, const_cast<void*>(nchw)), image);
    return image.reshape(1, {size.height, size.width, channels});
  }
  cv::merge(planes_of(nchw, depth, channels, size), image);
  return image;
}

std::vector<float> nchw_floats(const cv::Mat& image) {
  cv::Mat floats;
  image.convertTo(floats, CV_32F);
  std::vector<float> values(image.total() * image.channels());
  split_into(floats, values.data());
  return values;
}

LazyImage lazy_record_image(const RecordView& record, Pixels wanted) {
  if (record.encoded) return open_image(record.bytes, wanted).image;
  if (wanted == Pixels::kLabels && record.channels != 1) {
    fail("the label map has ", record.channels, " channels; it must hold class indices, in 1");
  }
  const cv::Size size(record.width, record.height);
  if (record.bytes.empty()) return interleave(record.floats.data(), CV_32F, record.channels, size);
  check_image_size(size.width, size.height);
  const auto read = [bytes = record.bytes.data(), channels = record.channels,
                     size](const cv::Rect& part) {
    if (channels > CV_CN_MAX) return part_of(interleave(bytes, CV_8U, channels, size), part);
    std::vector<cv::Mat> parts = planes_of(bytes, CV_8U, channels, size);
    for (cv::Mat& plane : parts) plane = plane(part);
    cv::Mat image;
    cv::merge(parts, image);
    return image;
  };
  return {size, read, LazyImage::Cost::kCopy};
}

Record raw_record(const cv::Mat& image) {
  Record record{channels_of(image), size_of(image).height, size_of(image).width};
  if (image.depth() == CV_8U) {
    record.bytes.resize(image.total() * image.channels());
    split_into(image, record.bytes.data());
  } else {
    record.floats = nchw_floats(image);
  }
  return record;
}

}  // namespace caffe
