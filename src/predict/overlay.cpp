#include "predict/overlay.hpp"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

namespace caffe {
namespace {

// Steps of the golden angle keep any run of classes far apart in hue.
cv::Mat_<cv::Vec3b> palette(int classes) {
  cv::Mat_<cv::Vec3b> colours(1, classes);
  for (int c = 0; c < classes; ++c) {
    colours(c) = {static_cast<uchar>((105 + c * 69) % 180),
                  static_cast<uchar>(c % 3 == 2 ? 170 : 255),
                  static_cast<uchar>(c / 5 % 2 == 0 ? 255 : 170)};
  }
  cv::cvtColor(colours, colours, cv::COLOR_HSV2BGR);
  return colours;
}

cv::Mat in_colour(const cv::Mat& image) {
  cv::Mat colour = image.clone();
  if (image.depth() != CV_8U) cv::normalize(image, colour, 0, 255, cv::NORM_MINMAX, CV_8U);
  if (image.channels() != 3)
    cv::cvtColor(colour, colour, image.channels() == 1 ? cv::COLOR_GRAY2BGR : cv::COLOR_BGRA2BGR);
  return colour;
}

}  // namespace

cv::Mat draw_overlay(const cv::Mat& image, const cv::Mat& labels) {
  const cv::Mat_<cv::Vec3b> colours = palette(static_cast<int>(cv::norm(labels, cv::NORM_INF)) + 1);
  cv::Mat_<cv::Vec3b> tint(labels.size());
  for (int y = 0; y < tint.rows; ++y) {
    for (int x = 0; x < tint.cols; ++x) tint(y, x) = colours(labels.at<std::uint16_t>(y, x));
  }
  cv::Mat overlay;
  cv::addWeighted(in_colour(image), 0.55, tint, 0.45, 0, overlay);
  return overlay;
}

cv::Mat draw_boxes(const cv::Mat& image, const std::vector<CaptionedBox>& boxes) {
  constexpr int kColours = 60;  // the palette repeats after so many
  const cv::Mat_<cv::Vec3b> colours = palette(kColours);
  cv::Mat canvas = in_colour(image);
  const int side = std::min(image.rows, image.cols);
  const int thickness = 1 + side / 600;
  const double font_scale = std::clamp(side / 600.0, 0.25, 0.45) * thickness;
  const std::vector back_to_front(boxes.rbegin(), boxes.rend());
  for (const auto& [box, label, caption] : back_to_front)
    cv::rectangle(canvas, box, cv::Scalar(colours(label % kColours)), 2 * thickness);
  for (const auto& [box, label, caption] : back_to_front) {
    const cv::Scalar colour(colours(label % kColours));
    const bool is_light = colour.dot({0.114, 0.587, 0.299}) > 150;
    int descent = 0;
    const cv::Size text =
        cv::getTextSize(caption, cv::FONT_HERSHEY_SIMPLEX, font_scale, thickness, &descent);
    const cv::Rect tag(std::max(0, std::min(box.x, image.cols - text.width)),
                       std::max(0, box.y - text.height - 2 * descent), text.width,
                       text.height + 2 * descent);
    cv::rectangle(canvas, tag, colour, cv::FILLED);
    cv::putText(canvas, caption, {tag.x, tag.br().y - descent}, cv::FONT_HERSHEY_SIMPLEX,
                font_scale, cv::Scalar::all(is_light ? 0 : 255), thickness, cv::LINE_AA);
  }
  return canvas;
}

}  // namespace caffe
