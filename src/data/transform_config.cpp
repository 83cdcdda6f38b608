#include "data/transform_config.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace caffe {

void Transforms::make_repeatable() {
  distortion.reset();
  expansion.reset();
  samplers.clear();
  if (resizing) resizing->interpolations = {std::ranges::min(resizing->interpolations)};
  if (noise) noise->speckle_fraction = 0;
}

void Transforms::keep_labels_intact() {
  distortion.reset();
  noise.reset();
  if (expansion) expansion->fill = {kVoidLabel};
  if (!resizing) return;
  resizing->interpolations = {Resizing::Interpolation::kNearest};
  resizing->border = Resizing::Border::kConstant;
  resizing->fill = {kVoidLabel};
}

std::vector<float> PixelNormalization::channel_means(Index channels) const {
  if (std::ssize(mean_values) == channels) return mean_values;
  if (mean_values.size() > 1) {
    fail("there are ", mean_values.size(), " mean values for ", channels,
         " channels; give 1 value, or one for each channel");
  }
  std::vector<float> means(channels, mean_values.empty() ? 0 : mean_values[0]);
  return means;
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
