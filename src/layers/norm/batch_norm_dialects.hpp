// The three ways in which Caffe's dialects arrange BatchNorm's blobs.
//
//   BVLC Caffe            mean sum, variance sum, weight of the sums
//   caffe-jacinto 0.15    gamma, beta, mean, variance, unused
//   NVCaffe, 0.16 on      mean, variance, unused [, gamma, beta]
//
// In memory, a layer without gamma and beta is BVLC's. One with them has NVCaffe's order, and its
// third blob says whether there are statistics yet.
#pragma once

#include <array>

#include "format/settings.hpp"
#include "format/stored.hpp"
#include "layers/dialect_export.hpp"

namespace caffe::batch_norm {

enum Blob { kMean, kVariance, kWeight, kGamma, kBeta };

/// The positions of the `param { }` blocks that are meant for gamma and beta.
std::array<int, 2> affine_blocks(const Settings& layer);

/// `affine` tells whether the layer has gamma and beta.
void from_stored(LayerWeights& weights, bool affine);
void to_stored(LayerWeights& weights);

/// Arranges the blobs for that dialect. Where it has no gamma and beta, they become a Scale layer.
void to_dialect(DialectExport& target);

/// A layer's blobs in NVCaffe's form: true averages, a weight of 1, and always gamma and beta.
std::vector<Array> as_averages(std::vector<Array> blobs);

}  // namespace caffe::batch_norm
