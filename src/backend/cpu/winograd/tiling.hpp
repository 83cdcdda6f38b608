// How Winograd convolution cuts images into tiles, and when it is worth it.
//
// With dilation d, outputs that are d apart read inputs that are d apart. So a tile simply takes
// every d-th pixel, d tiles interleave to cover a stretch, and dilation costs nothing.
//
// With stride s, every s-th tap reads every s-th pixel of x. So s x s pixels of x are taken as one
// cell, whose phases are more channels, and the filter has stride 1 and 1/s of the taps each way.
#pragma once

#include <optional>

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/winograd/lines.hpp"

namespace caffe::cpu::winograd {

enum class Pass { kForward, kTransposed, kWeightGradient };

inline Pass pass_of(const ConvArgs& args) {
  return args.transposed ? Pass::kTransposed : Pass::kForward;
}

/// The pixels of a cell.
struct Phases {
  static Phases of_x(const ops::ConvolutionGeometry& g) {
    return {g.rows.stride, g.columns.stride};
  }
  static Phases of_source(const ConvArgs& a) { return a.transposed ? Phases() : of_x(a.geometry); }
  static Phases of_target(const ConvArgs& a) { return a.transposed ? of_x(a.geometry) : Phases(); }

  Index count() const { return rows * columns; }

  Index rows = 1, columns = 1;
};

/// How many pixels above and left of an image its first tile starts.
struct Margin {
  static Margin of_source(const ConvArgs& args);
  static Margin of_target(const ConvArgs& args);

  Index top = 0, left = 0;
};

/// The tiles along one axis of the target's cells.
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
  /// The tiling with the least work, or nothing if the filter does not suit the method.
  static std::optional<Tiling> choose(const ops::ConvolutionGeometry& g, Pass pass);
  /// Whether it saves a third of the multiplications, and more than its transforms cost.
  bool beats_direct(const ops::ConvolutionGeometry& g, Pass pass) const;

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
