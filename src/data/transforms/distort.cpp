#include <array>
#include <opencv2/imgproc.hpp>

#include "data/transforms/colours.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {
namespace {

// What has been drawn for one image. Each pixel's result depends on that pixel alone.
struct Adjustment {
  float brightness, contrast, saturation, hue;
  bool contrast_is_last;
  std::vector<Index> channel_order;  // empty to keep it
};

// The steps below write to `to`, which may be `from`, and return their result.

cv::Mat scaled_and_shifted(const cv::Mat& from, float factor, float offset, cv::Mat& to) {
  if (factor == 1 && offset == 0) return from;
  from.convertTo(to, CV_8U, factor, offset);
  return to;
}

cv::Mat adjusted_in_hsv(const cv::Mat& from, int channel, float factor, float offset, cv::Mat& to) {
  if ((factor == 1 && offset == 0) || from.channels() == 1) return from;
  std::array<uchar, 256> table{};
  for (std::size_t value = 0; value < table.size(); ++value)
    table[value] = cv::saturate_cast<uchar>(static_cast<float>(value) * factor + offset);
  cv::Mat_<cv::Vec3b> hsv;
  cv::cvtColor(from, hsv, cv::COLOR_BGR2HSV);
  for (cv::Vec3b& pixel : std::span(hsv[0], hsv.total())) pixel[channel] = table[pixel[channel]];
  cv::cvtColor(hsv, to, cv::COLOR_HSV2BGR);
  return to;
}

cv::Mat reordered(const cv::Mat& from, const std::vector<Index>& order, cv::Mat& to) {
  if (order.empty() || from.channels() == 1) return from;
  std::vector<int> pairs;
  for (int c = 0; c < 3; ++c) pairs.insert(pairs.end(), {static_cast<int>(order[c]), c});
  cv::mixChannels(from.clone(), to, pairs);
  return to;
}

void adjust_band(cv::Mat band, const Adjustment& a, cv::Mat to) {
  band = scaled_and_shifted(band, 1, a.brightness, to);
  if (!a.contrast_is_last) band = scaled_and_shifted(band, a.contrast, 0, to);
  band = adjusted_in_hsv(band, 1, a.saturation, 0, to);
  band = adjusted_in_hsv(band, 0, 1, a.hue, to);
  if (a.contrast_is_last) band = scaled_and_shifted(band, a.contrast, 0, to);
  reordered(band, a.channel_order, to).copyTo(to);
}

// It goes band by band, so that the steps find their pixels in the processor's cache.
cv::Mat adjusted(const cv::Mat& image, const Adjustment& adjustment) {
  constexpr int kBandPixels = 1 << 14;
  require_grey_or_colour(image, "distort_param");
  cv::Mat result(image.size(), image.type());
  const int rows = max(kBandPixels / image.cols, 1);
  for (int y = 0; y < image.rows; y += rows) {
    const cv::Range band(y, min(y + rows, image.rows));
    adjust_band(image.rowRange(band), adjustment, result.rowRange(band));
  }
  return result;
}

}  // namespace

StoredSample distorted(StoredSample sample, const Distortion& distortion, Random random) {
  const auto draw = [&](const Distortion::Jitter& jitter, Index first, float neutral) {
    return random.uniform(first) < jitter.probability ? jitter.amount.draw(random, first + 1)
                                                      : neutral;
  };
  Adjustment adjustment{.brightness = draw(distortion.brightness, 0, 0),
                        .contrast = draw(distortion.contrast, 2, 1),
                        .saturation = draw(distortion.saturation, 4, 1),
                        .hue = draw(distortion.hue, 6, 0),
                        .contrast_is_last = random.uniform(8) < 0.5F};
  if (random.uniform(9) < distortion.shuffle_probability)
    adjustment.channel_order = random.derive(10).permutation(3);
  const auto read = [image = sample.image, adjustment](const cv::Rect& part) {
    return adjusted(image.read(part), adjustment);
  };
  sample.image = {sample.image.size(), read, LazyImage::Cost::kDecoding, sample.image.content()};
  return sample;
}

}  // namespace caffe
