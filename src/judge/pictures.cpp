#include "judge/pictures.hpp"

#include <opencv2/imgproc.hpp>

#include "data/assembler.hpp"
#include "data/image_file.hpp"

namespace caffe {

Sample shown_sample(const Node& source, Index item) {
  const auto* data = source.layer->as<DataSource>();
  if (data == nullptr || data->last_batch() == nullptr) return {};
  Sample sample = unpack_sample(*data->last_batch(), item);
  if (const Framing& framing = source.spec.framing; framing && !sample.label_map.empty()) {
    const cv::Size size = sample.label_map.size();
    sample.image =
        sample.image({{framing(3, size.width).before, framing(2, size.height).before}, size});
  }
  return sample;
}

cv::Mat canvas_for(const cv::Mat& image) {
  const double longer = std::max(image.cols, image.rows);
  const double scale = std::clamp(longer, 224.0, 384.0) / longer;
  const auto scaled = [&](int side) { return std::max(cvRound(side * scale), 1); };
  cv::Mat canvas;
  cv::resize(in_colour(image), canvas, {scaled(image.cols), scaled(image.rows)}, 0, 0,
             scale < 1 ? cv::INTER_AREA : cv::INTER_LINEAR);
  return canvas;
}

std::vector<Index> show_label_map(cv::Mat& canvas, const cv::Mat& labels) {
  cv::Mat stretched;
  cv::resize(labels, stretched, canvas.size(), 0, 0, cv::INTER_NEAREST_EXACT);
  return tint(canvas, stretched);
}

std::string side_by_side(const std::vector<cv::Mat>& canvases) {
  std::vector<cv::Mat> parts;
  for (const cv::Mat& canvas : canvases) {
    if (!parts.empty()) parts.emplace_back(canvas.rows, 4, CV_8UC3, cv::Scalar::all(255));
    parts.push_back(canvas);
  }
  cv::Mat row;
  cv::hconcat(parts, row);
  return encode_image(row, ImageFormat::kJpeg);
}

std::vector<Gallery::Key> legend_of(const std::vector<Index>& labels, const ClassNames& names) {
  std::vector<Gallery::Key> keys;
  for (const Index label : labels) {
    const cv::Vec3b colour = class_colour(label);
    keys.push_back({name_or_number(names, label), {colour[2], colour[1], colour[0]}});
  }
  return keys;
}

}  // namespace caffe
