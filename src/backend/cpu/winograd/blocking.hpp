// Cache blocking. Either the images or the filter is transformed whole, and the other goes through
// the cache in pieces.
#pragma once

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/winograd/filter_transform.hpp"
#include "backend/cpu/workers.hpp"

namespace caffe::cpu::winograd {

/// Whether the transformed images are smaller than `copies` of the transformed filter, as in the
/// last layers of a net at a small batch size.
inline bool images_are_smaller(const ops::ConvolutionGeometry& g, const Tiling& tiling,
                               Index copies) {
  const Index phases = Phases::of_x(g).count();
  return tiling.tiles() * (phases * g.inputs + g.outputs) <=
         copies * g.outputs * phases * g.group_inputs();
}

/// With few channels the GEMMs finish before memory has caught up, so they should prefetch.
inline bool is_memory_bound(const ops::ConvolutionGeometry& g) {
  return min(g.inputs, g.outputs) <= 32 && !fits_in_cache(g.x().count() + g.y().count());
}

/// Runs of strips with about `wanted` tiles, but enough runs to keep every thread busy.
class Blocks {
 public:
  struct Block {
    Index first_strip, end_strip, first_tile, tiles;
  };

  Blocks(const Tiling& tiling, Index wanted, int threads) : tiling_(tiling) {
    const Index count = round_up(divide_up(tiling.tiles(), wanted), threads);
    strips_ = divide_up(tiling.strips(), count);
  }

  Index count() const { return divide_up(tiling_.strips(), strips_); }
  Index max_tiles() const { return strips_ * tiling_.strip_tiles(); }

  Block operator[](Index number) const {
    const Index first = number * strips_;
    const Index end = min(first + strips_, tiling_.strips());
    return {first, end, tiling_.first_tile(first),
            tiling_.first_tile(end) - tiling_.first_tile(first)};
  }

  /// Calls `visit(strip, row)` for each strip, with the row of its first tile within the block.
  template <class Visit>
  void for_strips(const Block& block, const Visit& visit) const {
    for (Index s = block.first_strip; s < block.end_strip; ++s)
      visit(s, tiling_.first_tile(s) - block.first_tile);
  }

 private:
  const Tiling& tiling_;
  Index strips_;
};

/// A filter cut into slices: all sources of one group, by at most `width` of its targets.
struct Slices {
  Index groups, sources, targets, width;

  Index count() const { return groups * divide_up(targets, width); }
  Patch operator[](Index number) const {
    const Index first = number / groups * width;
    return {number % groups, 0, sources, first, min(width, targets - first)};
  }

  Index patches() const { return divide_up(sources, kPatchSources); }
  Patch patch(Patch slice, Index number) const {
    slice.first_source = number * kPatchSources;
    slice.sources = min(kPatchSources, sources - slice.first_source);
    return slice;
  }
};

}  // namespace caffe::cpu::winograd
