#include "format/packed.hpp"

#include <opencv2/core.hpp>

namespace caffe {

// OpenCV's conversion keeps infinities and NaNs, which Highway's generic one does not.
std::vector<float> unpack_float16(std::string_view bytes) {
  std::vector<float> values(bytes.size() / 2);
  if (values.empty()) return values;
  cv::Mat stored(static_cast<int>(values.size()), 1, CV_16F);
  std::memcpy(stored.data, bytes.data(), 2 * values.size());
  stored.convertTo(cv::Mat(values), CV_32F);
  return values;
}

}  // namespace caffe
