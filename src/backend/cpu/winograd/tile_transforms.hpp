// Transforms strips of an image to Winograd-domain tiles, and back. The column transform runs over
// whole rows of a strip, so it streams through memory and serves all the tiles that overlap there.
#pragma once

#include "backend/cpu/prologue_kernel.hpp"
#include "backend/cpu/tail_kernel.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// The layout of Winograd-domain tiles: [point][row][channel], with a row for each tile. It is
/// padded to avoid cache set conflicts.
struct TileLayout {
  TileLayout(Scratch& scratch, const Tiling& tiling, Index rows, Index channels);

  Index row_stride, point_stride, floats;
  const Index* row_offsets;
};

/// The base of both directions. Each thread has the half-transformed strip in a slab of its own.
class StripTransform {
 protected:
  StripTransform(Scratch& scratch, const Tiling& tiling, const ImageView& view,
                 const TileLayout& layout, int threads);

  const Tiling& tiling_;
  ImageView view_;
  TileLayout layout_;
  Index pitch_;
  Slabs halves_;
  const Index* tile_offsets_;
};

class ToWinogradDomain : StripTransform {
 public:
  /// How far above and left of its position in the target each tile starts.
  struct Margin {
    Index top, left;
  };

  ToWinogradDomain(Scratch& scratch, const Tiling& tiling, LineTransform LineTransforms::*which,
                   const float* image, const ImageView& view, Margin margin,
                   const TileLayout& layout, int threads, const ops::Prologue& prologue = {});

  /// Writes the strip's transformed tiles, one to a row, from `first_row` on.
  void operator()(Index strip, float* first_row, int thread) const;

 private:
  LineTransform down_, across_;
  const float* image_;
  Margin margin_;
  const float* zeros_;
  PrologueKernel load_;
  Slabs loaded_;  // the rows of a strip after the prologue
};

class FromWinogradDomain : StripTransform {
 public:
  FromWinogradDomain(Scratch& scratch, const Tiling& tiling, const ConvArgs& args,
                     const TailKernel& tail, const TileLayout& layout, int threads);

  /// `part` is as for the tail.
  void operator()(Index strip, const float* first_row, Index part, int thread) const;

 private:
  LineTransform down_, across_;
  float* image_;
  ImageView placed_;
  const TailKernel& tail_;
  Slabs results_;  // the rows of a strip before the tail
};

}  // namespace caffe::cpu::winograd
