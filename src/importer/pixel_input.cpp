#include "importer/pixel_input.hpp"

#include <algorithm>
#include <numeric>

#include "importer/operators/operators.hpp"

namespace caffe::importer {
namespace {

constexpr Index kMostChannels = 1024;

std::vector<double> for_each_channel(std::vector<double> values, std::string_view flag,
                                     Index channels, double usual) {
  if (values.size() <= 1) values.assign(channels, values.empty() ? usual : values[0]);
  if (std::ssize(values) != channels)
    fail(flag, " has ", values.size(), " values, but the input has ", counted(channels, "channel"));
  return values;
}

}  // namespace

bool has_channels_last(const Declaration& input) {
  const auto is_few = [](Index size) { return size >= 1 && size <= 4; };
  return input.sizes && input.sizes->size() == 4 && is_few(input.sizes->at(3)) &&
         !is_few(input.sizes->at(1));
}

PixelInput::PixelInput(const InputNormalization& given, const Declaration& input,
                       const Shape& shape)
    : is_channels_last_(has_channels_last(input)) {
  if (shape.rank() != 4 || net_shape(shape)[1] > kMostChannels)
    fail("-mean, -std and -rgb are for images, but the input ", quote(input.name), " is ", shape);
  const Index channels = net_shape(shape)[1];
  is_rgb_ = given.is_rgb && (channels == 3 || channels == 4);
  means_ = for_each_channel(given.means, "-mean", channels, 0);
  deviations_ = for_each_channel(given.deviations, "-std", channels, 1);
  if (!(std::ranges::min(deviations_) > 0)) fail("each value of -std must be above 0");
  const bool has_numbers = !given.means.empty() || !given.deviations.empty();
  if (has_numbers && std::ranges::max(means_) <= 1 && std::ranges::max(deviations_) <= 1) {
    for (double& mean : means_) mean *= 255;
    for (double& deviation : deviations_) deviation *= 255;
  }
  scale_ = 2 / (std::ranges::min(deviations_) + std::ranges::max(deviations_));
}

Shape PixelInput::net_shape(const Shape& shape) const {
  return is_channels_last_ ? Shape{shape[0], shape[3], shape[1], shape[2]} : shape;
}

Operand PixelInput::prepare(Operation& op, Blob pixels) const {
  const Index channels = std::ssize(means_);
  if (is_rgb_ || std::ranges::min(deviations_) != std::ranges::max(deviations_)) {
    const Constant map = op.generate({channels, channels, 1, 1}, false, [&](Index i) {
      return i % channels == source(i / channels) ? 1 / (deviations_[i / channels] * scale_) : 0;
    });
    const Block block =
        Block("convolution_param")("num_output", channels)("kernel_size", 1)("bias_term", false);
    pixels = op.add({.type = "Convolution",
                     .bottoms = {pixels},
                     .block = block,
                     .blobs = {map},
                     .is_frozen = true});
  }
  return is_channels_last_ ? channels_last(op, pixels) : pixels;
}

std::string PixelInput::fields() const {
  Block block;
  for (Index channel = 0; channel < std::ssize(means_); ++channel)
    block("mean_value", means_[source(channel)]);
  return block("scale", scale_).fields();
}

}  // namespace caffe::importer
