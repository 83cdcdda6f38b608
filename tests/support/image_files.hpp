// Image files in forms that our own encoders do not write.
#pragma once

#include <zlib.h>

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

inline std::string big_endian(std::size_t n, int bytes = 4) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(n >> 8 * bytes);
  return text;
}

inline std::string png_chunk(const std::string& kind, const std::string& data) {
  return big_endian(data.size()) + kind + data + big_endian(checksum(kind + data));
}

enum PngType : char { kGreyPng = 0, kColourPng = 2, kPalettePng = 3, kGreyAlphaPng = 4 };

/// The rows of `bytes` are the file's rows, of `width` pixels each.
inline std::string custom_png(const cv::Mat& bytes, int width, char bits, PngType type,
                              const std::string& chunks = "") {
  std::string rows;
  for (int y = 0; y < bytes.rows; ++y) rows += '\0' + std::string(bytes.ptr<char>(y), bytes.cols);
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<Bytef*>(rows.data()),
           rows.size());
  const std::string header = big_endian(width) + big_endian(bytes.rows) + bits +
                             static_cast<char>(type) + big_endian(0, 3);
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + chunks +
         png_chunk("IDAT", packed.substr(0, size)) + png_chunk("IEND", "");
}

/// Of indices 0 to 2, for which the palette has bright colours.
inline std::string palette_png(const cv::Mat& indices) {
  return custom_png(indices, indices.cols, 8, kPalettePng,
                    png_chunk("PLTE", "\xff\x10\x10\x10\xff\x10\x10\x10\xff"));
}

}  // namespace caffe::testing
