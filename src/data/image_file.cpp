#include "data/image_file.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "core/error.hpp"
#include "data/codecs.hpp"
#include "data/drawing.hpp"

namespace caffe {
namespace {

constexpr std::size_t kMaxPixels = std::size_t{1} << 28;

bool is_png(std::string_view bytes) { return bytes.starts_with("\x89PNG"); }
bool is_jpeg(std::string_view bytes) { return bytes.starts_with("\xff\xd8"); }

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

bool needs_turning(const ImageHeader& header, Pixels wanted) {
  return header.orientation != 1 && wanted != Pixels::kAsStored;
}

// EXIF's orientations 2 to 8 are the reflections and rotations of a rectangle.
void turn_upright(cv::Mat& pixels, int orientation) {
  if (orientation >= 5) pixels = pixels.t();
  constexpr std::array kFlipCodes = {1, -1, 0};  // left-right, both ways, top-bottom
  if (const int flip = (orientation - 1) % 4; flip > 0)
    cv::flip(pixels, pixels, kFlipCodes[flip - 1]);
}

}  // namespace

cv::Mat with_channels(cv::Mat pixels, Pixels wanted) {
  if (wanted == Pixels::kLabels) return single_channel_labels(pixels);
  if (wanted == Pixels::kColour && pixels.channels() == 1)
    cv::cvtColor(pixels, pixels, cv::COLOR_GRAY2BGR);
  if (wanted == Pixels::kGrey && pixels.channels() == 3)
    cv::cvtColor(pixels, pixels, cv::COLOR_BGR2GRAY);
  if (wanted == Pixels::kColourAndAlpha && pixels.channels() < 4)
    cv::cvtColor(pixels, pixels, pixels.channels() == 1 ? cv::COLOR_GRAY2BGRA : cv::COLOR_BGR2BGRA);
  return pixels;
}

std::optional<ImageHeader> read_image_header(std::string_view bytes) {
  if (is_png(bytes)) return read_png_header(bytes);
  if (is_jpeg(bytes)) return read_jpeg_header(bytes);
  return std::nullopt;
}

Decoded decode_image(std::string_view bytes, Pixels wanted) {
  if (bytes.empty()) fail("the image file is empty");
  Decoded decoded;
  if (is_png(bytes)) {
    decoded = decode_png(bytes, wanted);
  } else if (is_jpeg(bytes)) {
    const ImageHeader header = read_jpeg_header(bytes);
    decoded.pixels = decode_jpeg(bytes, wanted == Pixels::kGrey, {{0, 0}, header.size});
    decoded.rotated = needs_turning(header, wanted);
    if (decoded.rotated) turn_upright(decoded.pixels, header.orientation);
  } else {
    decoded = decode_with_opencv(bytes, wanted);
  }
  decoded.pixels = with_channels(decoded.pixels, wanted);
  if (wanted == Pixels::kAsStored && decoded.pixels.depth() == CV_16U)
    decoded.caveat = "has 16 bits a channel, which are kept: its values may reach 65535";
  return decoded;
}

Opened open_image(std::string_view bytes, Pixels wanted, std::shared_ptr<const void> owner) {
  // A JPEG that lacks its end marker is decoded at once, to find out whether it is truncated.
  if (is_jpeg(bytes) && bytes.ends_with("\xff\xd9") && wanted != Pixels::kLabels) {
    if (const ImageHeader header = read_jpeg_header(bytes); !needs_turning(header, wanted)) {
      const auto read = [=, owner = std::move(owner)](const cv::Rect& part) {
        return with_channels(decode_jpeg(bytes, wanted == Pixels::kGrey, part), wanted);
      };
      return {{header.size, read, LazyImage::Cost::kDecoding}};
    }
  }
  const Decoded decoded = decode_image(bytes, wanted);
  return {decoded.pixels, decoded.rotated, decoded.caveat};
}

std::string encode_image(const cv::Mat& pixels, ImageFormat format) {
  return format == ImageFormat::kPng ? encode_png(pixels) : encode_jpeg(pixels);
}

std::string encode_label_map(const cv::Mat& labels, bool with_palette) {
  const bool is_wide = cv::norm(labels, cv::NORM_INF) > 255;
  cv::Mat stored;
  labels.convertTo(stored, is_wide ? CV_16U : CV_8U);
  return with_palette && !is_wide ? encode_png(stored, class_palette()) : encode_png(stored);
}

bool has_image_extension(const std::string& path) {
  constexpr std::array kExtensions = {".png", ".jpg", ".jpeg", ".jpe",  ".jfif", ".bmp",
                                      ".dib", ".tif", ".tiff", ".webp", ".ppm",  ".pgm",
                                      ".pbm", ".pnm", ".pam",  ".jp2",  ".ras",  ".sr"};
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
