#pragma once

#include "data/lazy_image.hpp"

namespace caffe {

/// Computes a part of what cv::resize would make of the image, reading only the pixels under that
/// part. Bytes may differ from OpenCV's by one, because it rounds its weights.
cv::Mat resized_part(const LazyImage& image, cv::Size size, const cv::Rect& part,
                     int interpolation);

/// What cv::resize makes of the image. A canvas that is mostly blank is never built: only its
/// content is filtered, by `resized_part`.
cv::Mat resampled(const LazyImage& image, cv::Size size, int interpolation);

}  // namespace caffe
