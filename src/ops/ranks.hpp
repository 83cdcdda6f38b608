// What the ranks of a data-parallel run do before and after an all-reduce.
//
// Each rank's loss is an estimate of the whole batch's, so losses and gradients are averaged.
#pragma once

#include "core/fault.hpp"
#include "ops/elementwise.hpp"

namespace caffe::ops {

/// Sets a loss's normalizer to the whole batch's normalizer divided by the number of ranks.
struct AverageNormalizer : Once {
  const float* counted;  ///< the number of terms on all ranks; null if the loss is not normalized
  float ranks;
  float* normalizer;
  float* loss;

  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    const float average = (counted != nullptr ? max(*counted, 1.0F) : 1) / ranks;
    *loss *= *normalizer / average;
    *normalizer = average;
  }
};

/// `sums` holds each channel's sum of values, then each channel's sum of squares, then the count.
struct MomentSums : Elementwise<MomentSums> {
  Index count;
  float* mean;
  float* variance;
  double* sums;
};

struct PackMoments : MomentSums {
  double positions;

  CAFFE_HOST_DEVICE void operator()(Index c) const {
    sums[c] = positions * mean[c];
    sums[count + c] = positions * (variance[c] + double{mean[c]} * mean[c]);
    if (c == 0) sums[2 * count] = positions;
  }
};

struct UnpackMoments : MomentSums {
  CAFFE_HOST_DEVICE void operator()(Index c) const {
    const double average = sums[c] / sums[2 * count];
    mean[c] = static_cast<float>(average);
    variance[c] =
        static_cast<float>(max(sums[count + c] / sums[2 * count] - average * average, 0.0));
  }
};

/// Scales sums over all ranks by the fraction of the positions that this rank has.
struct ScaleToShard : Elementwise<ScaleToShard> {
  Index count;
  double positions;
  const double* all_positions;
  float* sums;

  CAFFE_HOST_DEVICE void operator()(Index i) const {
    sums[i] *= static_cast<float>(positions / *all_positions);
  }
};

struct PackStatus : Once {
  const double* loss;
  const Fault* fault;
  double* shared;

  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    shared[0] = *loss;
    shared[1] = fault->raised() ? 1 : 0;
  }
};

/// One rank's fault blocks the updates of all.
struct UnpackStatus : Once {
  const double* shared;
  double ranks;
  double* loss;
  FaultSite fault;

  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    *loss = shared[0] / ranks;
    if (shared[1] > 0) fault.raise(Fault::Kind::kOnAnotherRank, 0);
  }
};

}  // namespace caffe::ops
