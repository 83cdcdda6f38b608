// Counting the numbers and colours in masks.
#pragma once

#include <map>
#include <opencv2/core/mat.hpp>
#include <string>

#include "core/host_device.hpp"

namespace caffe {

/// Larger ones, unless they are many, are shades of grey.
inline constexpr int kLargestPlainNumber = 63;

/// Colours are 0xRRGGBB.
inline int packed(const cv::Vec3b& bgr) { return bgr[2] << 16 | bgr[1] << 8 | bgr[0]; }
inline int grey(int shade) { return min(shade, 255) * 0x010101; }

/// The pixels of the file at `path`, which holds these bytes.
cv::Mat_<int> colours_in(const std::string& path, const std::string& bytes);
cv::Mat_<int> numbers_in(const std::string& path, const std::string& bytes);

/// Whether an image has small whole numbers, or mostly flat areas.
bool looks_like_mask(const std::string& path);

/// The values in some masks.
struct MaskCensus {
  static constexpr int kNoNumber = -1;
  /// A pixel's number, if its file has such, and its colour.
  using Value = std::pair<int, int>;
  struct Count {
    Index pixels = 0;
    Index inside = 0;  ///< those that equal their neighbours
    std::string example;
  };

  static MaskCensus of(const std::string& path);
  void add(const MaskCensus& other);
  /// Whether every mask has numbers, and they mean the same in all.
  bool has_numbers() const;

  std::map<Value, Count> values;
  bool is_lossy = false;
  bool shows_void = false;  ///< some mask has both 255 and a class above 0
  cv::Size size;            ///< of the one mask that `of` has read
};

using ValueCounts = std::map<int, MaskCensus::Count>;  ///< by number or by colour
ValueCounts counts_by(const MaskCensus& census, bool by_colour);
/// Void does not count.
int largest_class(const ValueCounts& numbers);

}  // namespace caffe
