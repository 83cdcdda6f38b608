// Conversion between database records, which are CHW, and images, which are interleaved (HWC).
#pragma once

#include "data/image_file.hpp"
#include "format/stored.hpp"

namespace caffe {

/// Decodes an encoded record as `wanted`; any other keeps its channels, as bytes or floats. The
/// result refers to the record's bytes.
LazyImage lazy_record_image(const RecordView& record, Pixels wanted);
inline cv::Mat record_image(const RecordView& record, Pixels wanted) {
  return lazy_record_image(record, wanted).read();
}

/// Stores an 8-bit image as bytes, and any other as floats, so that no value is truncated.
Record raw_record(const cv::Mat& image);

/// Makes an image from C x H x W values of OpenCV depth `depth`.
cv::Mat interleave(const void* nchw, int depth, int channels, cv::Size size);

/// Converts an image to C x H x W floats.
std::vector<float> nchw_floats(const cv::Mat& image);

}  // namespace caffe
