// An element of a cv::Mat has at most 512 channels, and features often have more. Such an image is
// a Mat of rows x columns x channels instead. These functions take either kind.
#pragma once

#include <array>
#include <opencv2/core/mat.hpp>

#include "core/error.hpp"

namespace caffe {

inline bool has_channel_axis(const cv::Mat& image) { return image.dims == 3; }

inline int channels_of(const cv::Mat& image) {
  return has_channel_axis(image) ? image.size[2] : image.channels();
}

inline cv::Size size_of(const cv::Mat& image) {
  return has_channel_axis(image) ? cv::Size(image.size[1], image.size[0]) : image.size();
}

inline cv::Mat part_of(const cv::Mat& image, const cv::Rect& part) {
  if (!has_channel_axis(image)) return image(part);
  const std::array ranges = {cv::Range(part.y, part.br().y), cv::Range(part.x, part.br().x),
                             cv::Range::all()};
  return image(ranges.data());
}

inline void require_resizable(const cv::Mat& image) {
  if (has_channel_axis(image)) {
    fail("an image of ", channels_of(image), " channels cannot be resized or padded; the limit is ",
         CV_CN_MAX);
  }
}

}  // namespace caffe
