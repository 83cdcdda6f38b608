// The spectrum of a whole filter at once, in either direction.
#pragma once

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/winograd/tile_transforms.hpp"
#include "backend/cpu/workers.hpp"

namespace caffe::cpu::winograd {

/// A matrix of sources by targets for each [point][group].
PackedMatrices transform_filter(const ConvArgs& args, const Tiling& tiling, Workers& workers);

/// Adds up the shares' spectra, whose rows are a group's inputs, into the operation's gradient.
void add_filter_gradient(const Slabs& sums, Index partitions, const TileLayout& layout,
                         const Tiling& tiling, const ops::ConvolutionWeightGradient& op,
                         Workers& workers);

}  // namespace caffe::cpu::winograd
