// How Winograd convolution cuts images into tiles, and when it is worth it.
//
// With dilation d, outputs that are d apart read inputs that are d apart. So a tile simply takes
// every d-th pixel, d tiles interleave to cover a stretch, and dilation costs nothing.
#pragma once

#include <optional>

#include "backend/cpu/winograd/lines.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu::winograd {

/// The tiles along one axis of the target.
struct TileAxis {
  Index length, dilation;
  int tile, taps = 3;

  int side() const { return tile + taps - 1; }
  LineTransforms transforms() const { return line_transforms(tile, taps); }
  /// How far the taps reach beyond the first.
  Index reach() const { return (taps - 1) * dilation; }
  Index period() const { return tile * dilation; }
  Index count_within(Index cells) const {
    return cells / period() * dilation + min(cells % period(), dilation);
  }
  Index count() const { return count_within(length); }
  Index start(Index number) const { return number / dilation * period() + number % dilation; }
};

/// Tiles side by side, which are transformed together.
struct Strip {
  Index image, row, column;
  Index columns, tiles;
};

/// The tiles and strips of all images, each numbered in one sequence.
class Tiling {
 public:
  Tiling(const TileAxis& down, const TileAxis& across, Index images);
  /// The tiling with the least work, or nothing if another method is better.
  static std::optional<Tiling> choose(const ops::ConvolutionGeometry& g, const ImageView& target);

  Index points() const { return Index{rows.side()} * columns.side(); }
  Index tiles() const { return images_ * rows.count() * columns.count(); }
  Index strips() const { return images_ * rows.count() * strips_across_; }
  Index strips_across() const { return strips_across_; }
  Index strip_columns() const { return strip_columns_; }
  Index strip_tiles() const { return columns.count_within(min(strip_columns_, columns.length)); }

  Strip strip(Index number) const;
  /// The number of tiles in the strips before this one.
  Index first_tile(Index strip) const {
    return strip / strips_across_ * columns.count() + strip % strips_across_ * strip_tiles();
  }

  TileAxis rows, columns;

 private:
  Index images_, strip_columns_, strips_across_;
};

}  // namespace caffe::cpu::winograd
