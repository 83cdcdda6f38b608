#include <opencv2/imgproc.hpp>

#include "data/codecs.hpp"
#include "data/transforms/colours.hpp"
#include "data/transforms/transforms.hpp"

namespace caffe {
namespace {

template <class Change>
void change_luma(cv::Mat& image, const Change& change) {
  if (image.channels() == 1) return change(image);
  cv::Mat luma;
  cv::cvtColor(image, image, cv::COLOR_BGR2YCrCb);
  cv::extractChannel(image, luma, 0);
  change(luma);
  cv::insertChannel(luma, image, 0);
  cv::cvtColor(image, image, cv::COLOR_YCrCb2BGR);
}

void posterize(cv::Mat& image) {
  constexpr int kStep = 64;
  for (uchar& value : std::span(image.data, image.total() * image.channels()))
    value = static_cast<uchar>(value / kStep * kStep + kStep / 2);
}

void speckle(cv::Mat& image, const Noise& noise, Random random) {
  const cv::Mat colour = pixel_like(image, noise.speckle_colour, "saltpepper_param's value");
  const auto pixels = static_cast<Index>(image.total());
  const auto count = static_cast<Index>(noise.speckle_fraction * static_cast<double>(pixels));
  for (Index i = 0; i < count; ++i) {
    std::copy_n(colour.data, image.channels(),
                image.data + random.below(i, pixels) * image.channels());
  }
}

void convert_colours(cv::Mat& image, cv::ColorConversionCodes conversion) {
  if (image.channels() != 3) fail("convert_to_hsv and convert_to_lab need colour images");
  cv::cvtColor(image, image, conversion);
}

}  // namespace

Sample with_noise(Sample sample, const Noise& noise, Random random) {
  require_grey_or_colour(sample.image, "noise_param");
  cv::Mat image = sample.image.clone();  // the pixels may be in the cache
  if (noise.grey && image.channels() == 3) {
    cv::cvtColor(image, image, cv::COLOR_BGR2GRAY);
    cv::cvtColor(image, image, cv::COLOR_GRAY2BGR);
  }
  if (noise.blur) cv::GaussianBlur(image, image, {7, 7}, 1.5);
  if (noise.equalize) change_luma(image, [](cv::Mat& luma) { cv::equalizeHist(luma, luma); });
  if (noise.clahe) change_luma(image, [](cv::Mat& luma) { cv::createCLAHE(4)->apply(luma, luma); });
  if (noise.jpeg_quality > 0)
    decode_image(encode_jpeg(image, noise.jpeg_quality), Pixels::kAsStored).pixels.copyTo(image);
  if (noise.erode) cv::erode(image, image, cv::getStructuringElement(cv::MORPH_CROSS, {3, 3}));
  if (noise.posterize) posterize(image);
  if (noise.invert) cv::bitwise_not(image, image);
  if (noise.speckle_fraction > 0) speckle(image, noise, random);
  if (noise.to_hsv) convert_colours(image, cv::COLOR_BGR2HSV);
  if (noise.to_lab) convert_colours(image, cv::COLOR_BGR2Lab);
  sample.image = image;
  return sample;
}

}  // namespace caffe
