#include "layers/norm/normalization.hpp"

#include "layers/implement.hpp"

namespace caffe {

ops::NormalizingFactors Normalization::factors(Tensors params,
                                               const NormalizationRows& rows) const {
  return {.count = rows.channels,
          .mean = data_or_null(params, blobs.mean),
          .variance = data_or_null(params, blobs.variance),
          .weight = has_affine ? nullptr : params[blobs.weight].data(),
          .gamma = data_or_null(params, blobs.gamma),
          .eps = eps,
          .center = rows.center,
          .inverse_deviation = rows.inverse_deviation,
          .scale = rows.scale};
}

ops::Affine Normalization::affine(Tensors params, const NormalizationRows& rows) const {
  return {.center = rows.center, .scale = rows.scale, .shift = data_or_null(params, blobs.beta)};
}

}  // namespace caffe
