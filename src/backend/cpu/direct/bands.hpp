// Direct convolution as an indirect GEMM. A task brings a band of source rows, with its zero
// padding, into cache. The address of each (pixel, tap) pair is then a sum of two offsets.
//
// The transpose of a convolution with stride s is s x s such convolutions: one for each phase of
// the target, using the taps that reach that phase.
#pragma once

#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/prologue_kernel.hpp"
#include "backend/cpu/workers.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu::direct {

/// Whether the tables, which grow with the stride, and the padded bands are of a sensible size.
bool is_ordinary(const ops::ConvolutionGeometry& g);

/// For a plain 1x1 filter, the same work as one column of pixels, which can be cut anywhere.
ops::ConvolutionGeometry flattened(ops::ConvolutionGeometry g);

/// One axis: step j of a phase writes target j * phases + phase, and through each of the phase's
/// taps reads cell j * source_step + offset. Cells are `skip` sources apart.
struct AxisMapping {
  AxisMapping(const ops::Window& w, bool backwards);

  Index steps(Index phase = 0) const { return divide_up(targets - phase, phases); }
  /// The number of cells that `count` steps can read.
  Index span(Index count) const { return (count - 1) * source_step + highest - lowest + 1; }
  bool is_padded() const { return lowest < 0 || span(steps()) > cells; }
  /// The taps of a phase, which are evenly spaced, as are their offsets from the start of the span.
  struct Taps {
    Index count, first, step, first_offset, offset_step;
  };
  Taps taps(Index phase) const;

  ops::Window window;
  bool transposed;
  Index phases, skip, source_step, cells, targets, lowest, highest;
};

/// The source, cut into bands. Each is some rows of steps of one image, or several whole images.
class Bands {
 public:
  struct Band {
    Index image, images, first_step;
  };
  struct Wishes {
    Index pixels;    ///< about how many steps a band should have
    Index multiple;  ///< of the number of bands, if possible
    bool copied;     ///< never use the source in place
  };

  Bands(const ops::ConvolutionGeometry& g, bool transposed, const ops::Prologue& prologue,
        const Wishes& wishes, Scratch& scratch);

  Index count() const { return divide_up(view.images, images_) * per_image_; }
  Band operator[](Index number) const {
    const Index image = number / per_image_ * images_;
    return {image, min(images_, view.images - image), number % per_image_ * height_};
  }
  /// The rows of steps that a band has in each of its images.
  Index height(const Band& band, Index phase = 0) const {
    return min(height_, rows.steps(phase) - band.first_step);
  }
  Index max_pixels() const { return images_ * height_ * columns.steps(); }

  /// The size of the buffer for `fetch`.
  Index floats() const { return in_place_ ? 0 : images_ * plane_; }
  /// Returns the band in place if it can, or else a padded copy in `buffer`.
  const float* fetch(const float* source, const Band& band, float* buffer) const;
  /// Prefetches the part of the source that band `number` needs, if there is such a band.
  void prefetch(const float* source, Index number, Prefetcher& prefetcher) const;

  /// For each step of a phase in a band: image * `image` + row * `row` + column * `column`.
  const Index* tabulate(Scratch& scratch, Index row_phase, Index column_phase, Index image,
                        Index row, Index column) const;
  /// Where each step's window starts, in a fetched band.
  const Index* window_offsets(Scratch& scratch, Index row_phase = 0, Index column_phase = 0) const {
    return tabulate(scratch, row_phase, column_phase, plane_, rows.source_step * line_,
                    columns.source_step * pitch_);
  }
  /// The offsets from there to each [tap][channel] of a phase are `first` plus `table[i]`.
  struct TapOffsets {
    Index first, count;
    const Index* table;
  };
  TapOffsets tap_offsets(Scratch& scratch, Index channels, Index row_phase = 0,
                         Index column_phase = 0) const;

  ImageView view;
  AxisMapping rows, columns;

 private:
  PrologueKernel load_;
  bool in_place_;
  Index height_, per_image_, images_;
  Index pitch_, line_, plane_;  // the distances between pixels, rows and images of a fetched band
};

/// A share of a product's columns: some whole groups, or some panels of the only group.
struct Slice {
  /// How many slices there can be.
  static Index most(Index groups, Index targets, Index panel_width) {
    return groups > 1 ? groups : divide_up(targets, panel_width);
  }
  static Slice of(Index number, Index count, Index groups, Index targets, Index panel_width) {
    const Index units = most(groups, targets, panel_width);
    const Index begin = number * units / count;
    const Index end = (number + 1) * units / count;
    if (groups > 1) return {begin, end - begin, 0, targets};
    return {0, 1, begin * panel_width, min(targets, end * panel_width) - begin * panel_width};
  }

  Index first_group, groups, first_target, targets;
};

}  // namespace caffe::cpu::direct
