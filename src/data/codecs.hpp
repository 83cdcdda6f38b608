// libpng and libjpeg, called directly: OpenCV's wrappers hide palette indices and cut-off files.
// Colour is BGR. Use these through image_file.hpp, which settles the channels and the orientation.
#pragma once

#include <csetjmp>
#include <opencv2/core/mat.hpp>
#include <span>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "data/image_file.hpp"

namespace caffe {

constexpr std::string_view kCutTo8Bits =
    "has 16 bits a channel, and is cut to the upper 8, as in Caffe";

Decoded decode_png(std::string_view bytes, Pixels wanted);
ImageHeader read_png_header(std::string_view bytes);
/// With a `palette` of BGR colours, the pixels are 8-bit indices into it.
std::string encode_png(const cv::Mat& pixels, std::span<const cv::Vec3b> palette = {});

/// Decodes a part of the image as it is stored, ignoring its EXIF orientation.
cv::Mat decode_jpeg(std::string_view bytes, bool grey, const cv::Rect& part);
ImageHeader read_jpeg_header(std::string_view bytes);
/// The default quality is OpenCV's, and so Caffe's.
std::string encode_jpeg(const cv::Mat& pixels, int quality = 95);

/// Any other format that OpenCV reads. The first call loads its codecs.
Decoded decode_with_opencv(std::string_view bytes, Pixels wanted);

/// Both libraries report errors by a callback that must not return. This makes that an exception.
class Escape {
 public:
  /// `calls` must hold nothing with a destructor while it is inside the library.
  template <class Calls>
  void guard(const Calls& calls) {
    if (setjmp(target_) != 0) fail(message_);
    calls();
  }

  [[noreturn]] void leave(const char* what, const char* why) {
    message_ = concat(what, ": ", why);
    std::longjmp(target_, 1);
  }

 private:
  std::jmp_buf target_{};
  std::string message_;
};

}  // namespace caffe
