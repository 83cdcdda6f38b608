#pragma once

#include "profile/timings.hpp"

namespace caffe {

/// Interpolates linearly between samples. `samples` must not be empty.
double quantile(Samples samples, double fraction);
inline double median(const Samples& samples) { return quantile(samples, 0.5); }
double mean(const Samples& samples);

/// Half the width of the 95% confidence interval of the mean, from two or more samples.
double margin_of_mean(const Samples& samples);

}  // namespace caffe
