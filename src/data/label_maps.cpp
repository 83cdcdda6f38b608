#include "data/label_maps.hpp"

#include <opencv2/core.hpp>

#include "data/image_file.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

constexpr Index kFilesToLookAt = 16;

enum class Look { kImage, kEither, kLabels };

Look look_of(const std::string& bytes) {
  const std::optional<ImageHeader> header = read_image_header(bytes);
  if (header && header->format == ImageFormat::kJpeg) return Look::kImage;
  const cv::Mat exact = decode_image(bytes, Pixels::kLabels).pixels;
  if (exact.depth() == CV_16U)
    return cv::countNonZero((exact > 1023) & (exact < 65535)) == 0 ? Look::kLabels : Look::kImage;
  const cv::Mat grey = decode_image(bytes, Pixels::kGrey).pixels;
  if (!header || header->channels == 0) {
    cv::Mat blue;
    cv::extractChannel(decode_image(bytes, Pixels::kColour).pixels, blue, 0);
    if (cv::norm(blue, grey, cv::NORM_INF) > 0) return Look::kLabels;
  }
  if (cv::countNonZero((grey > 63) & (grey < 255)) > 0) return Look::kImage;
  return cv::countNonZero((grey > 0) & (grey < 255)) > 0 ? Look::kLabels : Look::kEither;
}

}  // namespace

bool look_like_label_maps(const ImageList& list) {
  bool any = false;
  for (Index i = 0; i < min(list.size(), kFilesToLookAt); ++i) {
    try {
      const Look look = look_of(read_file(list.path(i)));
      if (look == Look::kImage) return false;
      any |= look == Look::kLabels;
    } catch (const Error&) {  // a colour image, or a bad file that the conversion will report
      return false;
    }
  }
  return any;
}

}  // namespace caffe
