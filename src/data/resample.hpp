#pragma once

#include "data/lazy_image.hpp"

namespace caffe {

/// Computes a part of what cv::resize would make of the image, reading only the pixels under that
/// part. `interpolation` is INTER_NEAREST, INTER_CUBIC or, for shrinking, INTER_AREA. Bytes may
/// differ from OpenCV's by one, because it rounds its weights.
cv::Mat resized_part(const LazyImage& image, cv::Size size, const cv::Rect& part,
                     int interpolation);

}  // namespace caffe
