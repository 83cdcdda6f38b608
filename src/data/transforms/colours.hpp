// What the transforms require of pixels.
#pragma once

#include <string_view>
#include <vector>

#include "data/channels.hpp"

namespace caffe {

inline void require_grey_or_colour(const cv::Mat& image, std::string_view field) {
  if (image.depth() == CV_8U && (channels_of(image) == 1 || channels_of(image) == 3)) return;
  fail(field, " needs 8-bit images of 1 or 3 channels, but this one has ", channels_of(image),
       " of ", 8 * image.elemSize1(), " bits; force_color converts an encoded image");
}

/// One pixel of the image's type, from the values of a field: none for black, one, or one for each
/// channel.
inline cv::Mat pixel_like(const cv::Mat& image, std::vector<float> values, std::string_view field) {
  require_resizable(image);
  if (values.size() <= 1) values.assign(image.channels(), values.empty() ? 0 : float{values[0]});
  if (std::ssize(values) != image.channels()) {
    fail("there are ", values.size(), " of ", field, " for ", counted(image.channels(), "channel"),
         "; give 1 value, or one for each channel");
  }
  cv::Mat pixel;
  cv::Mat(values).reshape(image.channels()).convertTo(pixel, image.depth());
  return pixel;
}

}  // namespace caffe
