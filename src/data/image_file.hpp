// The one reader and writer of image files.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "data/lazy_image.hpp"
#include "data/pixels.hpp"

namespace caffe {

enum class ImageFormat { kPng, kJpeg };

/// How a file stores its image.
struct ImageHeader {
  ImageFormat format;
  cv::Size size;
  int channels;         ///< 0 for anything but plain 8-bit grey, BGR or BGRA
  int orientation = 1;  ///< EXIF's; 1 is upright
};

/// Empty for a format other than PNG and JPEG.
std::optional<ImageHeader> read_image_header(std::string_view bytes);

/// Converts between grey and colour, as far as `wanted` asks for it.
cv::Mat with_channels(cv::Mat pixels, Pixels wanted);

struct Decoded {
  cv::Mat pixels;
  bool rotated = false;  ///< by an EXIF orientation
  /// If the values may surprise, the text of a warning, which is to follow the file's name.
  std::string_view caveat;
};

/// Fails on a file that is damaged or cut short; the message does not name it.
Decoded decode_image(std::string_view bytes, Pixels wanted);

struct Opened {
  LazyImage image;
  bool rotated = false;
  std::string_view caveat;
};

/// Like `decode_image`, but a plain JPEG is decoded lazily, and only in the part that is read. Its
/// bytes must stay valid until then; the result holds `owner` for that purpose.
Opened open_image(std::string_view bytes, Pixels wanted,
                  std::shared_ptr<const void> owner = nullptr);

std::string encode_image(const cv::Mat& pixels, ImageFormat format);
/// A PNG of class numbers. It has 16 bits if they need that, and otherwise may have a palette.
std::string encode_label_map(const cv::Mat& labels, bool with_palette = true);

/// Whether the path has the extension of an image file.
bool has_image_extension(const std::string& path);

/// Fails for an image that is too large to hold. Decoders call it before they allocate.
void check_image_size(std::size_t width, std::size_t height);

/// "640x480": width first, as people say it.
std::string size_text(const cv::Size& size);

}  // namespace caffe
