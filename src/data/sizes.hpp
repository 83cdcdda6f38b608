// The sizes that a Geometry gives to an image.
#pragma once

#include <opencv2/core/types.hpp>

#include "data/transform_config.hpp"

namespace caffe {

/// A sample's random draws. Each has a fixed index, so enabling one step does not change the
/// others.
enum GeometryDraw : Index {
  kWhetherToScale,
  kRandomSize,
  kCropRow,
  kCropColumn,
  kMirror,
  kVerticalFlip,
  kAspectRatio,
  kVerticalStretch,
  kHorizontalStretch,
};

/// By `height` and `width`, `short_side` or `line_height`.
cv::Size fixed_size(cv::Size size, const Geometry& g);
/// By `size_min` and `size_max`.
cv::Size bounded_size(cv::Size size, const Geometry& g);

/// OpenCV's: cubic to enlarge, and area averaging to shrink.
int interpolation_for(cv::Size from, cv::Size to);

struct Rescaling {
  cv::Size size;
  int interpolation;
};
/// By the random resizing, and then the random scale.
Rescaling draw_rescaling(cv::Size size, const Geometry& g, Random random);

}  // namespace caffe
