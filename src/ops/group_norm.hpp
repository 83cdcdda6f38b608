// Group normalization. BatchNorm's operations pass over the tensor, with each channel of each
// sample as a channel of its own. Those here pool their small results within each group.
#pragma once

#include "ops/elementwise.hpp"

namespace caffe::ops {

/// Tables with a value for each channel of each sample.
struct GroupStatistics {
  Index samples, channels, group_size;
  float* center;
  float* inverse_deviation;
  float* scale;

  CAFFE_HOST_DEVICE Index groups() const { return samples * channels / group_size; }
};

/// Turns the moments of the channels into the coefficients of an Affine. On entry, `center` holds
/// the means and `scale` the variances. gamma and beta are optional, together.
struct GroupFactors {
  GroupStatistics of;
  float eps;
  const float* gamma;
  const float* beta;
  float* shift;

  CAFFE_HOST_DEVICE Index size() const { return of.groups(); }
  CAFFE_HOST_DEVICE void operator()(Index group) const {
    const Index first = group * of.group_size;
    const Index end = first + of.group_size;
    const auto count = static_cast<double>(of.group_size);
    double mean = 0;
    double variance = 0;
    for (Index i = first; i < end; ++i) mean += of.center[i] / count;
    for (Index i = first; i < end; ++i)
      variance += (of.scale[i] + (of.center[i] - mean) * (of.center[i] - mean)) / count;
    const float inverse = 1 / sqrtf(static_cast<float>(variance) + eps);
    for (Index i = first; i < end; ++i) {
      of.center[i] = static_cast<float>(mean);
      of.inverse_deviation[i] = inverse;
      of.scale[i] = gamma != nullptr ? gamma[i % of.channels] * inverse : inverse;
      shift[i] = beta != nullptr ? beta[i % of.channels] : 0;
    }
  }
};

/// Turns the results of NormalizedGradientSums, in place, into the coefficients of
/// dx = scale dy + trend (x - center) + level.
struct GroupGradientFactors {
  GroupStatistics of;
  Index positions;  ///< of a channel
  float* level;     ///< dbeta on entry
  float* trend;     ///< dgamma on entry

  CAFFE_HOST_DEVICE Index size() const { return of.groups(); }
  CAFFE_HOST_DEVICE void operator()(Index group) const {
    const Index first = group * of.group_size;
    const Index end = first + of.group_size;
    SumPair total;
    for (Index i = first; i < end; ++i) total += {of.scale[i] * level[i], of.scale[i] * trend[i]};
    const double weight = -1 / static_cast<double>(of.group_size * positions);
    for (Index i = first; i < end; ++i) {
      level[i] = static_cast<float>(weight * total.first);
      trend[i] = static_cast<float>(weight * total.second) * of.inverse_deviation[i];
    }
  }
};

}  // namespace caffe::ops
