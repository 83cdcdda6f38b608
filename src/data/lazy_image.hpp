#pragma once

#include <functional>

#include "data/channels.hpp"

namespace caffe {

/// An image that may still lie in its file or record, so that a crop need not read the rest.
class LazyImage {
 public:
  using Reader = std::function<cv::Mat(const cv::Rect&)>;
  enum class Cost { kCopy, kDecoding };

  LazyImage() = default;
  /// Wraps pixels that have already been decoded or resized.
  LazyImage(const cv::Mat& pixels)
      : LazyImage(
            size_of(pixels), [pixels](const cv::Rect& part) { return part_of(pixels, part); },
            Cost::kDecoding) {}
  LazyImage(cv::Size size, Reader reader, Cost cost)
      : LazyImage(size, std::move(reader), cost, {{0, 0}, size}) {}
  LazyImage(cv::Size size, Reader reader, Cost cost, const cv::Rect& content)
      : size_(size), content_(content), reader_(std::move(reader)), cost_(cost) {}

  cv::Size size() const { return size_; }
  bool empty() const { return size_.empty(); }
  /// All the pixels outside this part are alike, as on a canvas.
  const cv::Rect& content() const { return content_; }
  /// The cost of opening and reading the image again.
  Cost cost() const { return cost_; }

  /// The pixels may be shared, and must not be changed.
  cv::Mat read(const cv::Rect& part) const { return empty() ? cv::Mat() : reader_(part); }
  cv::Mat read() const { return read({{0, 0}, size_}); }

 private:
  cv::Size size_;
  cv::Rect content_;
  Reader reader_;
  Cost cost_ = Cost::kCopy;
};

}  // namespace caffe
