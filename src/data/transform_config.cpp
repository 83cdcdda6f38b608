#include "data/transform_config.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"

namespace caffe {
namespace {

std::vector<float> one_for_each(const std::vector<float>& given, std::string_view what,
                                Index channels, float otherwise) {
  if (std::ssize(given) == channels) return given;
  if (given.size() > 1) {
    fail("there are ", given.size(), " ", what, " for ", channels,
         " channels; give 1 value, or one for each channel");
  }
  std::vector<float> values(channels, given.empty() ? otherwise : given[0]);
  return values;
}

}  // namespace

void TransformConfig::make_repeatable() {
  Geometry& g = geometry;
  if (const auto resize = std::exchange(g.random_resize, std::nullopt); resize && resize->low > 0) {
    const int side = std::max({(resize->low + resize->high) / 2, g.crop, g.crop_columns()});
    const Index shorter = std::min(g.height, g.width);
    if (shorter == 0) g.short_side = side;
    for (int* length : {&g.height, &g.width})
      *length = shorter > 0 ? static_cast<int>(Index{*length} * side / shorter) : 0;
  }
  g.random_crop = g.mirror = g.vertical_flip = false;
  g.scale_probability = 0;
  g.scale_factors.clear();
  g.padding = Geometry::Padding::kNone;
  g.label_slice.reset();
  g.label_divisor = 1;
  transforms.make_repeatable();
}

void Transforms::make_repeatable() {
  distortion.reset();
  expansion.reset();
  samplers.clear();
  rotation.reset();
  if (resizing) resizing->interpolations = {std::ranges::min(resizing->interpolations)};
  if (noise) noise->speckle_fraction = 0;
}

void Transforms::keep_labels_intact() {
  distortion.reset();
  noise.reset();
  if (expansion) expansion->fill = {kVoidLabel};
  if (rotation) rotation->fill = {kVoidLabel};
  if (rotation) rotation->interpolates = false;
  if (!resizing) return;
  resizing->interpolations = {Resizing::Interpolation::kNearest};
  resizing->border = Resizing::Border::kConstant;
  resizing->fill = {kVoidLabel};
}

std::vector<float> PixelNormalization::channel_means(Index channels) const {
  return one_for_each(mean_values, "mean values", channels, 0);
}

std::vector<float> PixelNormalization::channel_factors(Index channels) const {
  std::vector<float> factors = one_for_each(channel_scales, "channel_scale values", channels, 1);
  for (float& factor : factors) factor *= scale;
  return factors;
}

std::vector<float> channel_averages(const Array& image) {
  std::vector<float> means;
  const Index area = image.shape.count(2, 4);
  for (auto plane = image.values.begin(); plane != image.values.end(); plane += area) {
    means.push_back(
        static_cast<float>(std::accumulate(plane, plane + area, 0.0) / static_cast<double>(area)));
  }
  return means;
}

}  // namespace caffe
