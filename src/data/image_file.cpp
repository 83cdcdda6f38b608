#include "data/image_file.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#ifdef CAFFE_USE_IMGCODECS
#include <opencv2/imgcodecs.hpp>
#endif

#include "core/error.hpp"
#include "data/codecs.hpp"

namespace caffe {
namespace {

constexpr std::size_t kMaxPixels = std::size_t{1} << 28;

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }
bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8"); }

#ifdef CAFFE_USE_IMGCODECS
cv::Mat decode_other(std::string_view bytes, Pixels wanted) {
  const cv::_InputArray file(bytes.data(), static_cast<int>(bytes.size()));
  const int depth = wanted == Pixels::kLabels ? cv::IMREAD_ANYDEPTH : 0;
  cv::Mat pixels = cv::imdecode(file, cv::IMREAD_ANYCOLOR | depth);
  if (pixels.empty()) fail("not an image in a known format, or damaged");
  if (pixels.depth() != CV_8U && pixels.depth() != CV_16U) fail("labels must be 8- or 16-bit");
  return pixels;
}
#else
cv::Mat decode_other(std::string_view /*bytes*/, Pixels /*wanted*/) {
  fail("not a PNG or JPEG image (BMP, TIFF, WebP and PNM need a build with USE_IMGCODECS)");
}
#endif

cv::Mat single_channel_labels(const cv::Mat& pixels) {
  if (pixels.channels() == 1) return pixels;
  std::vector<cv::Mat> planes;
  cv::split(pixels, planes);
  if (cv::norm(planes[0], planes[1], cv::NORM_INF) > 0 ||
      cv::norm(planes[0], planes[2], cv::NORM_INF) > 0) {
    fail("the label map has 3 channels of colour; it must hold class indices, in 1 channel");
  }
  return planes[0];
}

cv::Mat with_channels(cv::Mat pixels, Pixels wanted) {
  if (wanted == Pixels::kLabels) return single_channel_labels(pixels);
  if (wanted == Pixels::kColour && pixels.channels() == 1)
    cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2BGR);
  if (wanted == Pixels::kGrey && pixels.channels() == 3)
    cv::cvtColor(pixels, pixels, cv::COLOR_BGR2GRAY);
  return pixels;
}

// EXIF's orientations 2 to 8 are the reflections and rotations of a rectangle.
void turn_upright(cv::Mat& pixels, int orientation) {
  if (orientation >= 5) pixels = pixels.t();
  constexpr std::array kFlipCodes = {1, -1, 0};  // left-right, both ways, top-bottom
  if (const int flip = (orientation - 1) % 4; flip > 0)
    cv::flip(pixels, pixels, kFlipCodes[flip - 1]);
}

}  // namespace

std::optional<ImageHeader> read_image_header(std::string_view bytes) {
  if (is_png(bytes)) return read_png_header(bytes);
  if (is_jpeg(bytes)) return read_jpeg_header(bytes);
  return std::nullopt;
}

Decoded decode_image(std::string_view bytes, Pixels wanted) {
  if (bytes.empty()) fail("the image file is empty");
  cv::Mat pixels;
  int orientation = 1;
  if (is_png(bytes)) {
    pixels = decode_png(bytes, wanted == Pixels::kLabels);
  } else if (is_jpeg(bytes)) {
    const ImageHeader header = read_jpeg_header(bytes);
    pixels = decode_jpeg(bytes, wanted == Pixels::kGrey, {{0, 0}, header.size});
    orientation = header.orientation;
  } else {
    pixels = decode_other(bytes, wanted);
  }
  turn_upright(pixels, orientation);

  return {with_channels(pixels, wanted), orientation != 1};
}

Opened open_image(std::string_view bytes, Pixels wanted, std::shared_ptr<const void> owner) {
  // A JPEG that lacks its end marker is decoded at once, to find out whether it is truncated.
  if (is_jpeg(bytes) && bytes.ends_with("\xff\xd9") && wanted != Pixels::kLabels) {
    if (const ImageHeader header = read_jpeg_header(bytes); header.orientation == 1) {
      const auto read = [=, owner = std::move(owner)](const cv::Rect& part) {
        return with_channels(decode_jpeg(bytes, wanted == Pixels::kGrey, part), wanted);
      };
      return {{header.size, read, LazyImage::Cost::kDecoding}};
    }
  }
  const Decoded decoded = decode_image(bytes, wanted);
  return {decoded.pixels, decoded.rotated};
}

std::string encode_image(const cv::Mat& pixels, ImageFormat format) {
  return format == ImageFormat::kPng ? encode_png(pixels) : encode_jpeg(pixels);
}

bool has_image_extension(const std::string& path) {
  constexpr std::array kExtensions = {".png",  ".jpg",  ".jpeg", ".bmp", ".tif",
                                      ".tiff", ".webp", ".ppm",  ".pgm"};
  const std::string extension = lower_case(std::filesystem::path(path).extension());
  return std::ranges::find(kExtensions, extension) != kExtensions.end();
}

void check_image_size(std::size_t width, std::size_t height) {
  if (width > kMaxPixels || height > kMaxPixels || width * height > kMaxPixels) {
    fail("an image of ", width, "x", height, " is beyond the limit of 2^28 pixels");
  }
}

std::string size_text(const cv::Size& size) { return concat(size.width, "x", size.height); }

}  // namespace caffe
