#pragma once

#include <opencv2/core/mat.hpp>

#include "core/bounding_box.hpp"
#include "transform/image_input.hpp"

namespace caffe {

/// What a detector is shown of an image.
struct DetectorView {
  cv::Mat pixels;
  Box original;  ///< where the whole image lies, in the coordinates of the net's boxes
};

/// Prepares the image as the net's data layer would for a test. If that does not say how to resize
/// it, it is simply stretched to the net's size.
DetectorView detector_view(const cv::Mat& image, const ImageInput& input);

}  // namespace caffe
