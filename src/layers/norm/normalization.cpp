#include "layers/norm/normalization.hpp"

#include "layers/implement.hpp"

namespace caffe {

ops::NormalizingFactors Normalization::factors(Tensors params,
                                               const NormalizationRows& rows) const {
  return ops::NormalizingFactors{{rows.channels},
                                 data_or_null(params, blobs.mean),
                                 data_or_null(params, blobs.variance),
                                 has_affine ? nullptr : params[blobs.weight].data(),
                                 data_or_null(params, blobs.gamma),
                                 eps,
                                 rows.center,
                                 rows.inverse_deviation,
                                 rows.scale};
}

ops::Affine Normalization::affine(Tensors params, const NormalizationRows& rows) const {
  return {.center = rows.center, .scale = rows.scale, .shift = data_or_null(params, blobs.beta)};
}

}  // namespace caffe
