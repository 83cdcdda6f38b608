// y = gamma (x - mean) / sqrt(variance + eps) + beta for each channel: what BatchNorm and BN
// compute, by themselves or as another layer's epilogue.
#pragma once

#include "layers/layer.hpp"
#include "ops/batch_norm.hpp"

namespace caffe {

/// A working tensor with one value for each channel in each of these rows.
struct NormalizationRows {
  static TensorType type(Index channels) { return {Shape{6, channels}}; }

  explicit NormalizationRows(const Tensor& saved)
      : channels(saved.shape[1]),
        center(saved.data()),
        variance(center + channels),
        inverse_deviation(variance + channels),
        scale(inverse_deviation + channels),
        dbeta(scale + channels),
        dgamma(dbeta + channels) {}

  Index channels;
  float *center, *variance, *inverse_deviation, *scale, *dbeta, *dgamma;
};

struct Normalization {
  static constexpr std::size_t kNone = SIZE_MAX;
  /// The position of each parameter among the layer's, if it has it.
  struct Blobs {
    std::size_t mean, variance, weight, gamma, beta;
  };

  /// The operation that fills `rows` from the stored statistics.
  ops::NormalizingFactors factors(Tensors params, const NormalizationRows& rows) const;
  /// The affine coefficients, which are valid once `factors` has run.
  ops::Affine affine(Tensors params, const NormalizationRows& rows) const;

  Blobs blobs;
  /// Without gamma and beta of its own, it keeps its statistics as sums, as BVLC Caffe does, and
  /// those two blobs are a fused Scale's.
  bool has_affine;
  bool uses_batch;  ///< it normalizes with the batch's own statistics
  bool unbiased;    ///< the running variance has Bessel's correction
  float eps, decay;
  bool synchronized;  ///< the batch is that of all ranks together
};

}  // namespace caffe
