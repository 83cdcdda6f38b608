#pragma once

#include "core/host_device.hpp"

namespace caffe {

/// Corners, as fractions of the image unless said otherwise.
struct Box {
  float left, top, right, bottom;

  CAFFE_HOST_DEVICE float width() const { return right - left; }
  CAFFE_HOST_DEVICE float height() const { return bottom - top; }
  /// 0 for an inverted box.
  CAFFE_HOST_DEVICE float area() const {
    return right > left && bottom > top ? width() * height() : 0;
  }
  CAFFE_HOST_DEVICE Box intersection(const Box& b) const {
    return {max(left, b.left), max(top, b.top), min(right, b.right), min(bottom, b.bottom)};
  }
  CAFFE_HOST_DEVICE float iou(const Box& b) const {
    const float shared = intersection(b).area();
    return shared > 0 ? shared / (area() + b.area() - shared) : 0;
  }
  /// The share of this box that lies in `b`.
  CAFFE_HOST_DEVICE float covered_by(const Box& b) const {
    const float shared = intersection(b).area();
    return shared > 0 ? shared / area() : 0;
  }
  CAFFE_HOST_DEVICE bool is_inside() const {
    return min(min(left, top), min(right, bottom)) >= 0 &&
           max(max(left, top), max(right, bottom)) <= 1;
  }
  /// Whether it reaches outside an image of this size by more than rounding explains.
  CAFFE_HOST_DEVICE bool overhangs(float columns, float rows) const {
    return max(max(-left, right - 1) * columns, max(-top, bottom - 1) * rows) > 0.5F;
  }
  /// This box in coordinates that run from 0 to 1 across `frame`.
  CAFFE_HOST_DEVICE Box within(const Box& frame) const {
    return {(left - frame.left) / frame.width(), (top - frame.top) / frame.height(),
            (right - frame.left) / frame.width(), (bottom - frame.top) / frame.height()};
  }
  /// The inverse of `within`.
  CAFFE_HOST_DEVICE Box placed_in(const Box& frame) const {
    return {frame.left + left * frame.width(), frame.top + top * frame.height(),
            frame.left + right * frame.width(), frame.top + bottom * frame.height()};
  }
  CAFFE_HOST_DEVICE Box clipped() const {
    const auto clip = [](float x) { return min(max(x, 0.0F), 1.0F); };
    return {clip(left), clip(top), clip(right), clip(bottom)};
  }
};

/// A row of a detector's labels. A row whose image is -1 is unused.
struct ObjectRow {
  static constexpr Index kWidth = 8;

  float image, label, instance;
  Box box;
  float difficult;
};

/// A row of a detector's output. A row whose label is -1 is unused.
struct DetectionRow {
  static constexpr Index kWidth = 7;

  float image, label, score;
  Box box;
};

/// A row of a detector's evaluation: a detection that is a true positive, a false one, or ignored.
/// If the image is -1, `score` is the class's number of objects. A row whose label is -1 is unused.
struct VerdictRow {
  static constexpr Index kWidth = 5;

  float image, label, score, hit, miss;
};

}  // namespace caffe
