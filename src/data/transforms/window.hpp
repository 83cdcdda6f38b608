#pragma once

#include "data/lazy_image.hpp"

namespace caffe {

/// A window of the image. Where it reaches beyond the image, it has the values `fill`, which
/// messages call `field`.
LazyImage window_of(const LazyImage& image, const cv::Rect& window,
                    const std::vector<float>& fill = {}, const char* field = "");

}  // namespace caffe
