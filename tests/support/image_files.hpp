// Image files in forms that our own encoders do not write.
#pragma once

#include "data/image_file.hpp"
#include "support/support.hpp"

namespace caffe::testing {

inline std::string with_orientation(const std::string& jpeg, char orientation) {
  std::string exif(
      "\xff\xe1\0\x22"
      "Exif\0\0MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0?\0\0\0\0\0\0",
      36);
  exif[exif.find('?')] = orientation;
  return jpeg.substr(0, 2) + exif + jpeg.substr(2);
}

/// Of indices 0 to 2, for which the palette has bright colours.
inline std::string palette_png(const cv::Mat& indices) {
  const auto big_endian = [](std::size_t n) {
    return std::string{static_cast<char>(n >> 24), static_cast<char>(n >> 16),
                       static_cast<char>(n >> 8), static_cast<char>(n)};
  };
  const auto chunk = [&](const std::string& kind, const std::string& data) {
    return big_endian(data.size()) + kind + data + big_endian(checksum(kind + data));
  };
  const std::string grey = encode_image(indices, ImageFormat::kPng);
  constexpr std::size_t kHeaderBegin = 16;
  std::string header = grey.substr(kHeaderBegin, 13);
  header[9] = 3;  // the colour type
  return grey.substr(0, 8) + chunk("IHDR", header) +
         chunk("PLTE", "\xff\x10\x10\x10\xff\x10\x10\x10\xff") + grey.substr(kHeaderBegin + 13 + 4);
}

}  // namespace caffe::testing
