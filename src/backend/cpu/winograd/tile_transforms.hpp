// Transforms strips of an image to Winograd-domain tiles, and back. The column transform runs over
// whole rows of a strip, so it streams through memory and serves all the tiles that overlap there.
#pragma once

#include "backend/cpu/prologue_kernel.hpp"
#include "backend/cpu/tail_kernel.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// The layout of Winograd-domain tiles: [point][row][phase][channel], with a row for each tile. It
/// is padded to avoid cache set conflicts.
struct TileLayout {
  TileLayout(Scratch& scratch, const Tiling& tiling, Index rows, Index pixel_channels,
             Phases cell = {});

  Index phase_offset(Index phase) const {
    return phase / phases.columns * row_phase_stride + phase % phases.columns * channels;
  }
  /// The offsets of the first `count` channels of each phase.
  const Index* channel_offsets(Scratch& scratch, Index count) const {
    return scratch.offsets({phases.rows, phases.columns, count}, {row_phase_stride, channels, 1});
  }

  Phases phases;
  Index channels, row_phase_stride, row_stride, point_stride, floats;
  const Index* row_offsets;
};

/// The base of both directions. Each thread has the half-transformed strip in a slab of its own.
class StripTransform {
 protected:
  StripTransform(Scratch& scratch, const Tiling& tiling, const ImageView& view, Margin margin,
                 const TileLayout& layout, int threads);

  /// The image's row for row `i` of a strip's cells, and its column for the first of them.
  Index image_row(const Strip& at, Index i, Index phase) const {
    return (at.row + i * tiling_.rows.dilation) * layout_.phases.rows + phase - margin_.top;
  }
  Index image_column(const Strip& at) const {
    return at.column * layout_.phases.columns - margin_.left;
  }

  const Tiling& tiling_;
  ImageView view_;
  Margin margin_;
  TileLayout layout_;
  Index cell_width_, pitch_;  // in floats
  Slabs halves_;
  const Index* tile_offsets_;
};

class ToWinogradDomain : StripTransform {
 public:
  ToWinogradDomain(Scratch& scratch, const Tiling& tiling, LineTransform LineTransforms::*which,
                   const float* image, const ImageView& view, Margin margin,
                   const TileLayout& layout, int threads, const ops::Prologue& prologue = {});

  /// Writes the strip's transformed tiles, one to a row, from `first_row` on.
  void operator()(Index strip, float* first_row, int thread) const;

 private:
  void transform_phase(const Strip& at, Index phase, float* first_row, int thread) const;

  LineTransform down_, across_;
  const float* image_;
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
  void transform_phase(const Strip& at, Index phase, const float* first_row, Index part,
                       int thread) const;

  LineTransform down_, across_;
  float* image_;
  ImageView placed_;
  const TailKernel& tail_;
  Slabs results_;  // the rows of a strip before the tail
};

}  // namespace caffe::cpu::winograd
