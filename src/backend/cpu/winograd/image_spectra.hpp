// Between strips of an image and the spectra of their tiles. The pass down the columns runs over
// whole rows of the strip, so it streams through memory and serves all tiles that overlap there.
#pragma once

#include "backend/cpu/finisher.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// The layout [point][row][channel], padded against conflicts in the cache's sets.
struct Spectrum {
  Spectrum(Scratch& scratch, const Tiling& tiling, Index rows, Index channels);

  Index row_stride, point_stride, floats;
  const Index* row_offsets;
};

/// What both directions need. Each thread has the half-transformed strip in a slab of its own.
class StripTransform {
 protected:
  StripTransform(Scratch& scratch, const Tiling& tiling, const ImageView& view,
                 const Spectrum& spectrum, int threads);

  const Tiling& tiling_;
  ImageView view_;
  Spectrum spectrum_;
  Index pitch_;
  Slabs halves_;
  const Index* tile_offsets_;
};

class ToSpectrum : StripTransform {
 public:
  /// How far above and left of its place in the target each tile starts.
  struct Margin {
    Index top, left;
  };

  ToSpectrum(Scratch& scratch, const Tiling& tiling, LineTransform LineTransforms::*which,
             const float* image, const ImageView& view, Margin margin, const Spectrum& spectrum,
             int threads);

  /// Fills the spectrum's rows from `first_row` on.
  void operator()(Index strip, float* first_row, int thread) const;

 private:
  LineTransform down_, across_;
  const float* image_;
  Margin margin_;
  const float* zeros_;
};

class FromSpectrum : StripTransform {
 public:
  FromSpectrum(Scratch& scratch, const Tiling& tiling, const Filter& filter, const Finisher& finish,
               const Spectrum& spectrum, int threads);

  void operator()(Index strip, const float* first_row, int thread) const;

 private:
  LineTransform down_, across_;
  float* image_;
  const Finisher& finish_;
};

}  // namespace caffe::cpu::winograd
