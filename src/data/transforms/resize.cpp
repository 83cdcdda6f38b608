#include <algorithm>
#include <array>
#include <opencv2/imgproc.hpp>

#include "data/image_file.hpp"
#include "data/resample.hpp"
#include "data/transforms/transforms.hpp"
#include "data/transforms/window.hpp"

namespace caffe {
namespace {

// In the order of Resizing's enums.
constexpr std::array kOpenCvInterpolations = {cv::INTER_LINEAR, cv::INTER_AREA, cv::INTER_NEAREST,
                                              cv::INTER_CUBIC, cv::INTER_LANCZOS4};
constexpr std::array kOpenCvBorders = {cv::BORDER_CONSTANT, cv::BORDER_REFLECT_101,
                                       cv::BORDER_REPLICATE};

// The size of the resized image, before any rounding or padding.
cv::Size2d scaled_size(cv::Size2d size, const Resizing& resizing) {
  const cv::Size2d target(resizing.width, resizing.height);
  if (resizing.mode == Resizing::Mode::kStretch) return target;
  const bool is_wider = size.width * target.height > target.width * size.height;
  return is_wider == (resizing.mode == Resizing::Mode::kFitAndPad)
             ? cv::Size2d(target.width, target.width * size.height / size.width)
             : cv::Size2d(target.height * size.width / size.height, target.height);
}

void pad_around(Sample& sample, const Resizing& resizing) {
  const cv::Size target(resizing.width, resizing.height);
  check_image_size(target.width, target.height);
  const cv::Size spare = target - size_of(sample.image);
  const cv::Point before(spare.width / 2, spare.height / 2);
  sample.label_map = window_of(sample.label_map, {-before, target}, {kVoidLabel}).read();
  if (resizing.border == Resizing::Border::kConstant) {
    sample.image = window_of(sample.image, {-before, target}, resizing.fill, "pad_value").read();
    return;
  }
  require_resizable(sample.image);
  cv::Mat padded;
  cv::copyMakeBorder(sample.image, padded, before.y, spare.height - before.y, before.x,
                     spare.width - before.x,
                     kOpenCvBorders.at(static_cast<int>(resizing.border)) | cv::BORDER_ISOLATED);
  sample.image = padded;
}

}  // namespace

cv::Size size_before_padding(cv::Size size, const Resizing& resizing) {
  const cv::Size2d scaled = scaled_size(size, resizing);
  const auto side = [](double length) { return static_cast<int>(std::clamp(length, 1.0, 1e9)); };
  return {side(scaled.width), side(scaled.height)};
}

Box placement(cv::Size size, const Resizing& resizing) {
  const cv::Size2d scaled = scaled_size(size, resizing);
  const auto share = [](double pixels, int side) { return static_cast<float>(pixels / side); };
  if (resizing.mode == Resizing::Mode::kFitAndPad) {
    const float left = share((resizing.width - scaled.width) / 2, resizing.width);
    const float top = share((resizing.height - scaled.height) / 2, resizing.height);
    return {left, top, 1 - left, 1 - top};
  }
  if (resizing.height_unit == 0) return {0, 0, 1, 1};
  const cv::Size pixels = size_before_padding(size, resizing);
  return {0, 0, share(pixels.width, resizing.width_unit),
          share(pixels.height, resizing.height_unit)};
}

Sample resized(const StoredSample& sample, const Resizing& resizing, Random random) {
  const cv::Size size = size_before_padding(sample.image.size(), resizing);
  const Resizing::Interpolation interpolation =
      resizing.interpolations[random.below(0, std::ssize(resizing.interpolations))];
  Sample result{
      resampled(sample.image, size, kOpenCvInterpolations.at(static_cast<int>(interpolation))),
      resampled(sample.label_map, size, cv::INTER_NEAREST), sample.label, sample.objects};
  if (resizing.mode == Resizing::Mode::kFitAndPad) pad_around(result, resizing);
  if (result.objects) {
    const Box frame = placement(sample.image.size(), resizing);
    for (Object& object : *result.objects) object.box = object.box.placed_in(frame);
  }
  return result;
}

}  // namespace caffe
