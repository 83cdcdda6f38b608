// Showing labels on images. A class has the same colour everywhere.
#pragma once

#include "data/sample.hpp"
#include "format/label_map.hpp"

namespace caffe {

/// BGR.
cv::Vec3b class_colour(Index label);
/// The colours of labels 0 to 255.
std::vector<cv::Vec3b> class_palette();

/// A copy in 8-bit BGR, to draw on. Other depths are stretched to that range, and any channels
/// beyond three are left out.
cv::Mat in_colour(const cv::Mat& image);

/// Tints the canvas by a label map of its size. A negative label darkens it. Returns the labels
/// that occur.
std::vector<Index> tint(cv::Mat& canvas, const cv::Mat& labels);
/// Lists those classes along the bottom edge, unless that would hide over a quarter of the canvas.
void draw_legend(cv::Mat& canvas, const std::vector<Index>& labels, const ClassNames& names);

struct CaptionedBox {
  cv::Rect box;
  Index label;  ///< picks the colour
  std::string caption;
};

/// Earlier boxes lie over later ones, and captions over all boxes.
void draw_boxes(cv::Mat& canvas, const std::vector<CaptionedBox>& boxes);

/// The class's name if the font has its letters, and otherwise its number.
std::string drawable_name(const ClassNames& names, Index label);

}  // namespace caffe
