// Moves filters between their stored order, [output][input][tap], and the kernels' orders, which
// have the target channels innermost.
#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu {

/// A range of a group's source channels, by a range of its target channels.
struct Patch {
  Index group, first_source, sources, first_target, targets;
};

/// A patch in a kernel's order: first[taps[tap] + source * pitch + target].
struct PackedPatch {
  float* first;
  const Index* taps;
  Index pitch;
};

void pack_patch(const ConvArgs& args, const Patch& patch, const PackedPatch& to);
/// Adds to a stored gradient. The patch's targets may run on through later groups.
void add_patch(const PackedPatch& from, const Patch& patch, const ops::ConvolutionGeometry& g,
               float* gradient);

/// The whole filter, as a matrix for each group. In a panel, `taps` says where each tap's rows
/// start.
void pack_filter(const ConvArgs& args, const Index* taps, const PackedMatrices& to,
                 Workers& workers);
/// Adds up sums of that form, [partition][group], and adds them to the stored gradient.
void add_filter_sums(const PackedMatrices& sums, Index partitions, const GradientArgs& op,
                     Workers& workers);

/// Names one of the forms that a filter may be packed in.
struct Packing {
  enum Kernel { kDirect, kDepthwise, kWinograd, kWinogradByParts };

  Kernel kernel;
  Index tile_rows = 0, tile_columns = 0;
};

/// The filter as `pack` writes it into `floats` of memory, which lasts as long as scratch memory.
/// If the arguments have a place to keep it, it is packed only once for each change of the weights.
float* packed_filter(const ConvArgs& args, const Packing& packing, Index floats, Scratch& scratch,
                     const std::function<void(float*)>& pack);

template <class Pack>
PackedMatrices packed_filter(const ConvArgs& args, const Packing& packing, PackedMatrices layout,
                             Scratch& scratch, const Pack& pack) {
  layout.place(packed_filter(args, packing, layout.floats(), scratch, [&](float* memory) {
    layout.place(memory);
    pack(layout);
  }));
  return layout;
}

}  // namespace caffe::cpu
