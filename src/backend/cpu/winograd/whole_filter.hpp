// The spectrum of a whole filter at once, in either direction.
#pragma once

#include "backend/cpu/panel_product.hpp"
#include "backend/cpu/winograd/image_spectra.hpp"
#include "backend/cpu/workers.hpp"

namespace caffe::cpu::winograd {

/// A matrix of sources by targets for each [point][group].
PackedMatrices transform_filter(const Filter& filter, const Tiling& tiling, Workers& workers);

/// Adds up the shares' spectra, whose rows are a group's inputs, into the operation's gradient.
void add_filter_gradient(const Slabs& sums, Index shares, const Spectrum& layout,
                         const Tiling& tiling, const ops::ConvolutionWeightGradient& op,
                         Workers& workers);

}  // namespace caffe::cpu::winograd
