// Between database records, which are planar, and images, which are interleaved.
#pragma once

#include "data/image_file.hpp"
#include "format/stored.hpp"

namespace caffe {

/// Decodes an encoded record as `wanted`; any other keeps its channels, as bytes or floats.
/// The picture refers to the record's bytes.
LazyImage lazy_record_image(const RecordView& record, Pixels wanted);
inline cv::Mat record_image(const RecordView& record, Pixels wanted) {
  return lazy_record_image(record, wanted).read();
}

/// Bytes for an 8-bit image, and floats for any other, so that no value is cut.
Record raw_record(const cv::Mat& image);

/// From C x H x W values of OpenCV depth `depth`.
cv::Mat interleave(const void* nchw, int depth, int channels, cv::Size size);

/// To C x H x W floats.
std::vector<float> nchw_floats(const cv::Mat& image);

}  // namespace caffe
