#include "data/transform_config.hpp"

#include <numeric>

#include "core/error.hpp"

namespace caffe {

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
