#include "profile/statistics.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <numeric>

namespace caffe {

// By default Boost computes in long double, and tries that at start-up, which aborts under
// Valgrind.
using StudentsT = boost::math::students_t_distribution<
    double, boost::math::policies::policy<boost::math::policies::promote_double<false>>>;

double quantile(Samples samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - std::floor(position));
}

double mean(const Samples& samples) {
  return std::accumulate(samples.begin(), samples.end(), 0.0) / static_cast<double>(samples.size());
}

double margin_of_mean(const Samples& samples) {
  const auto degrees = static_cast<double>(samples.size() - 1);
  const double t = boost::math::quantile(StudentsT(degrees), 0.975);
  const double centre = mean(samples);
  double squares = 0;
  for (const double sample : samples) squares += (sample - centre) * (sample - centre);
  return t * std::sqrt(squares / degrees / (degrees + 1));
}

}  // namespace caffe
