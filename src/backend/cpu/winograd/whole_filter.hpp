// Transforms a whole filter to the Winograd domain, or its whole gradient back.
#pragma once

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/winograd/filter_transform.hpp"
#include "backend/cpu/winograd/tile_transforms.hpp"
#include "backend/cpu/workers.hpp"

namespace caffe::cpu::winograd {

/// A matrix of [source phase][source] by `targets` for each [point][target phase][group].
PackedMatrices filter_layout(const ConvArgs& args, const Tiling& tiling, Index groups,
                             Index targets);
inline PackedMatrices filter_layout(const ConvArgs& args, const Tiling& tiling) {
  return filter_layout(args, tiling, args.geometry.groups, args.group_targets());
}
FilterTransform::Strides filter_strides(const ConvArgs& args, const PackedMatrices& layout,
                                        Index groups);

void transform_filter(const ConvArgs& args, const Tiling& tiling, const PackedMatrices& weights,
                      Workers& workers);

/// Sums the partitions' Winograd-domain gradients, which have a row for each [phase][input] of a
/// group. It transforms the sum back and adds it to the operation's gradient.
void add_filter_gradient(const Slabs& sums, Index partitions, const TileLayout& layout,
                         const Tiling& tiling, const ops::ConvolutionWeightGradient& op,
                         Workers& workers);

}  // namespace caffe::cpu::winograd
