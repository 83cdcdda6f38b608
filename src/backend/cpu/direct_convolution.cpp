// Channels-last convolution, for the shapes on which oneDNN is slower.
//
// A task copies a band of source rows, with its zero padding, into cache. The address of each
// (pixel, tap) pair is then a sum of two offsets, so the convolution is an indirect GEMM. The
// transpose of a convolution with stride s is s x s such convolutions: one for each phase of the
// target, using the taps that reach that phase.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "backend/cpu/epilogue_kernel.hpp"
#include "backend/cpu/gemm_microkernel.hpp"
#include "backend/cpu/kernels.hpp"

namespace caffe::cpu {
namespace {

constexpr Index kWideGroup = 32;
constexpr Index kBandPixels = 192;
constexpr Index kConflictingRowFloats = 64;

// With wide groups, oneDNN is as fast on AVX-512, except for dilated weight gradients. With
// narrower vectors it is as fast only when it applies a 1x1 filter.
bool suits(const ops::ConvolutionGeometry& g, bool weight_gradient) {
  // The offset tables grow with the stride, and the bands with the padding.
  const auto ordinary = [](const ops::Window& w) {
    return w.stride <= 32 && max(w.pad, w.extent()) <= 256;
  };
  if (g.layout != Layout::kChannelsLast || !ordinary(g.rows) || !ordinary(g.columns)) return false;
  if (min(g.group_inputs(), g.group_outputs()) < kWideGroup) return true;
  if (gemm_microkernel().lanes < 16) return weight_gradient || g.taps() > 1;
  return weight_gradient && (g.rows.dilation > 1 || g.columns.dilation > 1);
}

// One axis: step j of a phase writes target j * phases + phase, and through each of the phase's
// taps reads source j * source_step + offset.
struct AxisMapping {
  AxisMapping(const ops::Window& w, bool backwards)
      : window(w),
        transposed(backwards),
        phases(backwards ? w.stride : 1),
        source_step(backwards ? 1 : w.stride),
        targets(backwards ? w.input : w.output),
        lowest(backwards ? -divide_up(max<Index>(w.extent() - 1 - w.pad, 0), w.stride) : -w.pad),
        highest(backwards ? divide_up(w.pad, w.stride) : w.extent() - 1 - w.pad) {}

  Index steps(Index phase = 0) const { return divide_up(targets - phase, phases); }
  /// The number of source cells that `count` steps can read.
  Index span(Index count) const { return (count - 1) * source_step + highest - lowest + 1; }

  bool stays_within(Index sources) const { return lowest == 0 && span(steps()) <= sources; }

  /// The source offset of a tap from the start of the span. Empty if the tap belongs
  /// to another phase.
  std::optional<Index> offset(Index phase, Index tap) const {
    if (!transposed) return tap * window.dilation;
    const Index shifted = phase + window.pad - tap * window.dilation;
    if (shifted % phases != 0) return std::nullopt;
    return shifted / phases - lowest;
  }

  ops::Window window;
  bool transposed;
  Index phases, source_step, targets, lowest, highest;
};

// The source, cut into bands of rows.
struct Bands {
  Bands(const ops::ConvolutionGeometry& g, bool transposed)
      : view(transposed ? g.y() : g.x()),
        rows(g.rows, transposed),
        columns(g.columns, transposed),
        in_place(rows.stays_within(view.rows) && columns.stays_within(view.columns)),
        line((in_place ? view.columns : columns.span(columns.steps())) * view.channels),
        height(divide_up(rows.steps(), divide_up(rows.steps() * columns.steps(), kBandPixels))),
        per_image(divide_up(rows.steps(), height)) {}

  Index count() const { return view.images * per_image; }
  Index floats() const { return in_place ? 0 : rows.span(height) * line; }
  Index image(Index band) const { return band / per_image; }
  Index first_step(Index band) const { return band % per_image * height; }
  Index steps(Index band, Index phase = 0) const {
    return min(height, rows.steps(phase) - first_step(band));
  }

  /// Returns the band in place if it needs no padding, or else a padded copy in `buffer`.
  const float* fetch(const float* source, Index band, float* buffer) const {
    const Index top = first_step(band) * rows.source_step + rows.lowest;
    if (in_place) return source + view.offset(image(band), 0, top, 0);
    float* padded = buffer;
    const Index left = min(line, -columns.lowest * view.channels);
    const Index middle = min(line - left, view.columns * view.channels);
    for (Index row = top; row < top + rows.span(steps(band)); ++row, padded += line) {
      if (row < 0 || row >= view.rows) {
        std::fill_n(padded, line, 0.0F);
        continue;
      }
      std::fill_n(padded, left, 0.0F);
      std::copy_n(source + view.offset(image(band), 0, row, 0), middle, padded + left);
      std::fill_n(padded + left + middle, line - left - middle, 0.0F);
    }
    return buffer;
  }

  /// Where each pixel's window starts, in a band that is `width` steps wide.
  const Index* pixel_offsets(Scratch& scratch, Index width) const {
    return scratch.tabulate(height * width, [&](Index i) {
      return i / width * rows.source_step * line + i % width * columns.source_step * view.channels;
    });
  }

  ImageView view;
  AxisMapping rows, columns;
  bool in_place;
  Index line, height, per_image;
};

// The depth of one phase's product: its taps, times the source channels of a group.
struct Taps {
  Taps(Scratch& scratch, const Bands& bands, Index row_phase, Index column_phase, Index channels) {
    const Index width = bands.columns.window.kernel;
    const Index all = bands.rows.window.kernel * width;
    numbers = scratch.take<Index>(all);
    offsets = scratch.take<Index>(all * channels);
    for (Index tap = 0; tap < all; ++tap) {
      const auto row = bands.rows.offset(row_phase, tap / width);
      const auto column = bands.columns.offset(column_phase, tap % width);
      if (!row || !column) continue;
      numbers[depth / channels] = tap;
      for (Index c = 0; c < channels; ++c) {
        offsets[depth++] = *row * bands.line + *column * bands.view.channels + c;
      }
    }
  }

  Index depth = 0;
  Index* numbers;  ///< the taps' indices within the whole kernel
  Index* offsets;  ///< for each depth
};

// Everything about one phase that is the same for all bands.
struct Phase {
  Index row, column, width;
  Taps taps;
  PackedMatrices weights;
  const Index* sources;
  const Index* targets;
};

Phase prepare_phase(const ConvArgs& args, const Bands& bands, Index row, Index column,
                    const GemmMicrokernel& kernel, Workers& workers) {
  Scratch& scratch = workers.scratch();
  const Index sources = args.group_sources();
  const Index targets = args.group_targets();
  const Taps taps(scratch, bands, row, column, sources);
  const PackedMatrices packed(scratch, kernel, args.geometry.groups, taps.depth, targets);
  for (Index group = 0; group < args.geometry.groups; ++group) {
    for (Index k = 0; k < taps.depth; ++k) {
      const float* weights = args.group_weights(group) + k % sources * args.source_stride() +
                             taps.numbers[k / sources];
      for (Index first = 0; first < targets; first += kernel.panel_width) {
        float* panel_row = packed.at(group, k, first);
        for (Index j = first; j < min(targets, first + kernel.panel_width); ++j) {
          panel_row[j - first] = weights[j * args.target_stride()];
        }
      }
    }
  }
  const Index width = bands.columns.steps(column);
  const ImageView target = args.target_view();
  const Index* target_offsets = scratch.tabulate(bands.height * width, [&](Index i) {
    return target.offset(0, 0, i / width * bands.rows.phases + row,
                         i % width * bands.columns.phases + column);
  });
  return {row, column, width, taps, packed, bands.pixel_offsets(scratch, width), target_offsets};
}

template <class Op>
bool convolve_direct(const Op& op, Workers& workers) {
  const ConvArgs args(op);
  if (!suits(args.geometry, false)) return false;
  const GemmMicrokernel kernel = gemm_microkernel();
  const Bands bands(args.geometry, args.transposed);
  const Index phase_count = bands.rows.phases * bands.columns.phases;
  const Phase* phases = workers.scratch().tabulate(phase_count, [&](Index i) {
    return prepare_phase(args, bands, i / bands.columns.phases, i % bands.columns.phases, kernel,
                         workers);
  });
  const Slabs padded(workers.scratch(), workers.threads(), bands.floats());
  const Index sources = args.group_sources();
  const Index targets = args.group_targets();

  const EpilogueKernel apply_epilogue(args, workers.scratch());
  const ImageView view = args.target_view();
  const Prefetcher::Stream source_stream = stream_of(args.source, bands.view, bands.rows.highest);
  const Prefetcher::Stream target_stream = stream_of(args.target, view);
  const Index steps =
      phase_count * kernel.tiles(bands.height * phases[0].width, targets, args.geometry.groups);

  workers.for_each(bands.count(), [&](Index band, int thread) {
    const float* source = bands.fetch(args.source, band, padded[thread]);
    const Index first_row = bands.first_step(band) * bands.rows.phases;
    float* target = args.target + view.offset(bands.image(band), 0, first_row, 0);
    Prefetcher prefetcher(source_stream, target_stream, band, bands.count(), steps);
    for (const Phase& phase : std::span(phases, phase_count)) {
      kernel.multiply({.rows = bands.steps(band, phase.row) * phase.width,
                       .columns = targets,
                       .depth = phase.taps.depth,
                       .a = source,
                       .a_rows = phase.sources,
                       .a_depths = phase.taps.offsets,
                       .b = phase.weights[0],
                       .c = target,
                       .c_rows = phase.targets,
                       .groups = {args.geometry.groups, sources, phase.weights.stride(), targets},
                       .prefetcher = &prefetcher});
    }
    apply_epilogue(target,
                   min(bands.height * bands.rows.phases, view.rows - first_row) * view.columns);
  });
  return true;
}

// Adds the partial sums, stored as [partition][tap][input][output], to the gradient, stored as
// [output][input][tap]. It transposes in blocks that are one cache line wide.
void add_transposed(const Slabs& sums, Index partitions, const ops::ConvolutionGeometry& g,
                    float* gradient, Workers& workers) {
  const Index depth = g.taps() * g.group_inputs();
  workers.for_ranges(depth, kCacheLineFloats, [&](Index begin, Index end) {
    for (Index first = 0; first < g.outputs; first += kCacheLineFloats) {
      float square[kCacheLineFloats][kCacheLineFloats] = {};
      const Index width = min(kCacheLineFloats, g.outputs - first);
      for (Index k = begin; k < end; ++k) {
        const Index cell = (k % g.taps() * g.group_inputs() + k / g.taps()) * g.outputs + first;
        for (Index partition = 0; partition < partitions; ++partition) {
          for (Index j = 0; j < width; ++j) square[k - begin][j] += sums[partition][cell + j];
        }
      }
      for (Index j = 0; j < width; ++j) {
        for (Index k = begin; k < end; ++k)
          gradient[(first + j) * depth + k] += square[k - begin][j];
      }
    }
  });
}

// For a 1x1 filter, a batch of small images is equivalent to one tall image, which fills its bands
// better.
ops::ConvolutionGeometry stacked(ops::ConvolutionGeometry g) {
  if (g.taps() > 1 || g.rows.stride > 1 || g.rows.pad > 0) return g;
  g.rows.input = g.rows.output *= std::exchange(g.images, 1);
  return g;
}

bool weight_gradient(const ops::ConvolutionWeightGradient& op, Workers& workers) {
  const ops::ConvolutionGeometry g = stacked(op.geometry);
  if (!suits(g, true)) return false;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const Bands bands(g, false);
  const Index inputs = g.group_inputs();
  const Index outputs = g.group_outputs();
  const Taps taps(scratch, bands, 0, 0, inputs);
  const Index* pixels = bands.pixel_offsets(scratch, g.columns.output);
  const Index* sum_rows = multiples(scratch, taps.depth, g.outputs);
  const Index partitions = workers.partitions(bands.count());
  const Slabs padded(scratch, partitions, bands.floats());
  const Slabs sums(scratch, partitions, taps.depth * g.outputs);  // [tap][input][all outputs]

  // Rows this far apart map to only a few cache sets and evict each other, so they are packed into
  // contiguous panels first.
  const bool packs = g.groups == 1 && outputs >= kConflictingRowFloats && taps.depth >= kWideGroup;
  const Slabs packed(
      scratch, packs ? partitions : 0,
      divide_up(outputs, kernel.panel_width) *
          conflict_free_stride(bands.height * g.columns.output * kernel.panel_width));

  workers.for_partitions(bands.count(), [&](Index partition, Index band, bool first) {
    const Index depth = bands.steps(band) * g.columns.output;
    const float* dy = op.dy + g.y().offset(bands.image(band), 0, bands.first_step(band), 0);
    Prefetcher prefetcher(stream_of(op.x, g.x(), bands.rows.highest), stream_of(op.dy, g.y()), band,
                          bands.count(), kernel.tiles(taps.depth, outputs, g.groups));
    kernel.multiply({.rows = taps.depth,
                     .columns = outputs,
                     .depth = depth,
                     .a = bands.fetch(op.x, band, padded[partition]),
                     .a_rows = taps.offsets,
                     .a_depths = pixels,
                     .b = packs ? kernel.pack(dy, depth, outputs, packed[partition])
                                : kernel.in_place(dy, g.outputs),
                     .c = sums[partition],
                     .c_rows = sum_rows,
                     .accumulate = !first,
                     .groups = {g.groups, inputs, outputs, outputs},
                     .prefetcher = &prefetcher});
  });

  add_transposed(sums, partitions, g, op.gradient, workers);
  return true;
}

}  // namespace

void install_direct_convolution(Device& device, Workers& workers) {
  offer(device, workers, convolve_direct<ops::Convolve>);
  offer(device, workers, convolve_direct<ops::FusedConvolve>);
  offer(device, workers, convolve_direct<ops::ConvolveTransposed>);
  offer(device, workers, weight_gradient);
}

}  // namespace caffe::cpu
