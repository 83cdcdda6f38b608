#pragma once

#include <opencv2/core/mat.hpp>

namespace caffe {

/// The image, tinted with a colour for each class of a 16-bit label map.
cv::Mat draw_overlay(const cv::Mat& image, const cv::Mat& labels);

struct CaptionedBox {
  cv::Rect box;
  int label;  ///< picks the colour
  std::string caption;
};

/// Earlier boxes lie over later ones, and captions over all boxes.
cv::Mat draw_boxes(const cv::Mat& image, const std::vector<CaptionedBox>& boxes);

}  // namespace caffe
