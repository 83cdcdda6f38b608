#include "profile/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace caffe {

double quantile(Samples samples, double share) {
  std::ranges::sort(samples);
  const double position = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - std::floor(position));
}

double mean(const Samples& samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

double margin_of_mean(const Samples& samples) {
  constexpr std::array kStudent = {12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26};
  const std::size_t freedom = samples.size() - 1;
  const auto degrees = static_cast<double>(freedom);
  const double t = freedom <= kStudent.size() ? kStudent[freedom - 1] : 1.96 + 2.7 / degrees;
  const double centre = mean(samples);
  double squares = 0;
  for (const double sample : samples) squares += (sample - centre) * (sample - centre);
  return t * std::sqrt(squares / degrees / (degrees + 1));
}

}  // namespace caffe
