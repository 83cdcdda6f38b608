#include "data/drawing.hpp"

#include <algorithm>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

namespace caffe {
namespace {

constexpr int kPaletteSize = 256;

// Lettering in proportion to a canvas.
class Lettering {
 public:
  explicit Lettering(const cv::Mat& canvas)
      : thickness(1 + std::min(canvas.rows, canvas.cols) / 600),
        scale_(std::clamp(std::min(canvas.rows, canvas.cols) / 600.0, 0.3, 0.45) * thickness) {
    height_ = cv::getTextSize("A", kFont, scale_, thickness, &descent_).height + 2 * descent_;
  }

  cv::Size size_of_tag(const std::string& text) const {
    return {cv::getTextSize(text, kFont, scale_, thickness, nullptr).width + 2 * descent_, height_};
  }

  void draw_tag(cv::Mat& canvas, cv::Point corner, const std::string& text, Index label) const {
    const cv::Scalar colour(class_colour(label));
    const bool is_light = colour.dot({0.114, 0.587, 0.299}) > 140;
    cv::rectangle(canvas, {corner, size_of_tag(text)}, colour, cv::FILLED);
    cv::putText(canvas, text, corner + cv::Point(descent_, height_ - descent_ - 1), kFont, scale_,
                cv::Scalar::all(is_light ? 0 : 255), thickness, cv::LINE_AA);
  }

  const int thickness;

 private:
  static constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;

  double scale_;
  int height_, descent_ = 0;
};

}  // namespace

// Steps of the golden angle keep any run of classes far apart in hue. The hues repeat after 60.
std::vector<cv::Vec3b> class_palette() {
  std::vector<cv::Vec3b> colours(kPaletteSize);
  for (int c = 0; c < kPaletteSize; ++c) {
    colours[c] = {static_cast<uchar>((105 + c * 69) % 180),
                  static_cast<uchar>(c % 3 == 2 ? 170 : 255),
                  static_cast<uchar>((c / 5 % 2 == 0 ? 255 : 170) - c / 60 * 16)};
  }
  cv::cvtColor(colours, colours, cv::COLOR_HSV2BGR);
  return colours;
}

cv::Vec3b class_colour(Index label) {
  static const std::vector<cv::Vec3b> colours = class_palette();
  return label < 0 ? cv::Vec3b() : colours[label % kPaletteSize];
}

cv::Mat in_colour(const cv::Mat& image) {
  cv::Mat colour(image.size(), CV_MAKETYPE(image.depth(), 3));
  const bool is_grey = image.channels() < 3;
  cv::mixChannels(image, colour, std::vector{0, 0, is_grey ? 0 : 1, 1, is_grey ? 0 : 2, 2});
  if (image.depth() != CV_8U) cv::normalize(colour, colour, 0, 255, cv::NORM_MINMAX, CV_8U);
  return colour;
}

std::vector<Index> tint(cv::Mat& canvas, const cv::Mat& labels) {
  std::map<Index, cv::Vec3b> colours;
  auto last = colours.end();  // labels come in long runs
  cv::Mat_<int> row;
  cv::Mat_<cv::Vec3b> tints(1, labels.cols);
  for (int y = 0; y < labels.rows; ++y) {
    labels.row(y).convertTo(row, CV_32S);
    for (int x = 0; x < labels.cols; ++x) {
      if (last == colours.end() || last->first != row(x))
        last = colours.try_emplace(row(x), class_colour(row(x))).first;
      tints(x) = last->second;
    }
    cv::addWeighted(canvas.row(y), 0.55, tints, 0.45, 0, canvas.row(y));
  }
  std::vector<Index> occurring;
  for (const auto& [label, colour] : colours) {
    if (label >= 0) occurring.push_back(label);
  }
  return occurring;
}

void draw_legend(cv::Mat& canvas, const std::vector<Index>& labels, const ClassNames& names) {
  const Lettering lettering(canvas);
  std::vector<cv::Rect> tags;
  cv::Point next;
  for (const Index label : labels) {
    const cv::Size size = lettering.size_of_tag(drawable_name(names, label));
    if (next.x > 0 && next.x + size.width > canvas.cols) next = {0, next.y + size.height};
    next.x += tags.emplace_back(next, size).width;
  }
  if (tags.empty() || 4 * tags.back().br().y > canvas.rows) return;
  const cv::Point down(0, canvas.rows - tags.back().br().y);
  for (std::size_t i = 0; i < tags.size(); ++i)
    lettering.draw_tag(canvas, tags[i].tl() + down, drawable_name(names, labels[i]), labels[i]);
}

void draw_boxes(cv::Mat& canvas, const std::vector<CaptionedBox>& boxes) {
  const Lettering lettering(canvas);
  const std::vector back_to_front(boxes.rbegin(), boxes.rend());
  for (const auto& [box, label, caption] : back_to_front)
    cv::rectangle(canvas, box, cv::Scalar(class_colour(label)), 2 * lettering.thickness);
  for (const auto& [box, label, caption] : back_to_front) {
    const cv::Size size = lettering.size_of_tag(caption);
    lettering.draw_tag(
        canvas,
        {std::max(0, std::min(box.x, canvas.cols - size.width)), std::max(0, box.y - size.height)},
        caption, label);
  }
}

std::string drawable_name(const ClassNames& names, Index label) {
  const auto is_ascii = [](char c) { return c >= ' ' && c <= '~'; };
  const std::string name = names.contains(label) ? names.at(label) : "";
  return !name.empty() && std::ranges::all_of(name, is_ascii) ? name : concat(label);
}

}  // namespace caffe
