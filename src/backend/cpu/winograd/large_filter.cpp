// Filters of 4x4 and more, with stride 1, by Winograd's F(4x4, 4x4): for 7x7, a quarter of the
// multiplications.
//
// The filter is cut into parts of 4x4 taps. Tiles are 4 pixels apart too, so the next part reads
// just what the next tile reads. Each tile of the source is therefore transformed once, and the
// parts only add to the depth of the products.
#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/winograd/whole_filter.hpp"

namespace caffe::cpu {
namespace winograd {
namespace {

constexpr int kPart = 4;
constexpr Index kBandTiles = 144;
constexpr Index kLargestFilterSpectrum = Index{1} << 24;

Index parts_of(const ops::Window& w) { return divide_up(w.kernel, kPart); }

Tiling tiling_by_parts(Index images, Index rows, Index columns) {
  return {{rows, 1, kPart, kPart}, {columns, 1, kPart, kPart}, images};
}

// The target's tiles, in bands of whole lines, and the source's tiles that they read.
class PartBands {
 public:
  PartBands(const Filter& filter, Workers& workers)
      : PartBands(filter.geometry, filter.target_view(), workers.threads()) {}

  /// Whether it saves a third of the work, counting the filter's transform as 32 tiles.
  static bool pay(const Filter& filter) {
    const ops::ConvolutionGeometry& g = filter.geometry;
    const auto plain = [](const ops::Window& w) {
      return w.kernel >= kPart && w.stride == 1 && w.dilation == 1;
    };
    if (g.layout != Layout::kChannelsLast || !plain(g.rows) || !plain(g.columns) ||
        least(g.group_inputs(), g.group_outputs()) < 8)
      return false;
    const ImageView view = filter.target_view();
    const Tiling tiling = tiling_by_parts(view.images, view.rows, view.columns);
    const Index per_tile = tiling.points() * parts_of(g.rows) * parts_of(g.columns);
    return per_tile * g.group_inputs() * g.outputs <= kLargestFilterSpectrum &&
           3 * (tiling.tiles() + 32) * per_tile <= 2 * g.taps() * (view.count() / view.channels);
  }

  Index count() const { return divide_up(lines_, height_); }
  Index tiles(Index band) const { return (end(band) - begin(band)) * targets.columns.count(); }
  Index most_source_tiles() const {
    const Index images = divide_up(height_, targets.rows.count()) + 1;
    return (height_ + images * extra_lines()) * sources.columns.count();
  }

  /// Calls `transform(strip, its first row of the spectrum)` for each strip of a band.
  template <class Transform>
  void for_targets(Index band, const Spectrum& layout, float* spectrum,
                   const Transform& transform) const {
    for_lines(targets, begin(band), end(band), layout, spectrum, transform);
  }
  template <class Transform>
  void for_sources(Index band, const Spectrum& layout, float* spectrum,
                   const Transform& transform) const {
    for_lines(sources, source_line(begin(band)), source_line(end(band) - 1) + extra_lines() + 1,
              layout, spectrum, transform);
  }

  /// For each tile of a band, where its first part reads the source's spectrum.
  const Index* locate_tiles(Index band, const Spectrum& layout, Index* table) const {
    Index* next = table;
    for (Index line = begin(band); line < end(band); ++line) {
      const Index first = (source_line(line) - source_line(begin(band))) * sources.columns.count();
      next = std::copy_n(layout.row_offsets + first, targets.columns.count(), next);
    }
    return table;
  }
  /// From there to each [part][channel].
  const Index* locate_parts(Scratch& scratch, const Spectrum& layout, Index channels) const {
    return scratch.tabulate(down_ * across_ * channels, [&](Index i) {
      const Index part = i / channels;
      return layout.row_offsets[part / across_ * sources.columns.count() + part % across_] +
             i % channels;
    });
  }

  Tiling targets, sources;

 private:
  PartBands(const ops::ConvolutionGeometry& g, const ImageView& view, int threads)
      : targets(tiling_by_parts(view.images, view.rows, view.columns)),
        sources(tiling_by_parts(view.images, view.rows + (parts_of(g.rows) - 1) * kPart,
                                view.columns + (parts_of(g.columns) - 1) * kPart)),
        down_(parts_of(g.rows)),
        across_(parts_of(g.columns)),
        lines_(view.images * targets.rows.count()),
        height_(divide_up(lines_, round_up(divide_up(targets.tiles(), kBandTiles), threads))) {}

  Index begin(Index band) const { return band * height_; }
  Index end(Index band) const { return least(lines_, (band + 1) * height_); }
  Index extra_lines() const { return down_ - 1; }
  Index source_line(Index line) const { return line + line / targets.rows.count() * extra_lines(); }

  template <class Transform>
  static void for_lines(const Tiling& tiling, Index first, Index last, const Spectrum& layout,
                        float* spectrum, const Transform& transform) {
    for (Index s = first * tiling.strips_across(); s < last * tiling.strips_across(); ++s)
      transform(
          s, spectrum + layout.row_offsets[tiling.first_tile(s) - first * tiling.columns.count()]);
  }

  Index down_, across_, lines_, height_;
};

// A filter as one of 4x4 taps that has a source channel for each [part][source].
class PartedFilter {
 public:
  PartedFilter(const Filter& filter, Workers& workers)
      : geometry(filter.geometry), filter_(filter), workers_(workers) {
    const ops::ConvolutionGeometry& g = filter.geometry;
    geometry.inputs = parts_of(g.rows) * parts_of(g.columns) * filter.source_view().channels;
    geometry.outputs = filter.target_view().channels;
    geometry.rows.kernel = geometry.columns.kernel = kPart;
    weights = workers.scratch().take(geometry.weights().count());
    std::fill_n(weights, geometry.weights().count(), 0.0F);
  }

  /// Calls `visit(a weight here, the offset of the same in the whole filter)`.
  template <class Visit>
  void for_weights(const Visit& visit) const {
    const ops::ConvolutionGeometry& g = filter_.geometry;
    const Index sources = filter_.group_sources();
    const Index targets = filter_.group_targets();
    workers_.for_each(geometry.outputs, [&](Index target, int /*thread*/) {
      const Index first = target / targets * targets * sources * g.taps() +
                          target % targets * filter_.target_stride();
      for (Index tap = 0; tap < g.taps(); ++tap) {
        const Index row = tap / g.columns.kernel;
        const Index column = tap % g.columns.kernel;
        const Index part = row / kPart * parts_of(g.columns) + column / kPart;
        float* own = weights + (target * geometry.group_inputs() + part * sources) * kPart * kPart +
                     row % kPart * kPart + column % kPart;
        const Index whole = first + (filter_.transposed ? g.taps() - 1 - tap : tap);
        for (Index source = 0; source < sources; ++source)
          visit(own[source * kPart * kPart], whole + source * filter_.source_stride());
      }
    });
  }

  ops::ConvolutionGeometry geometry;
  float* weights;

 private:
  const Filter& filter_;
  Workers& workers_;
};

template <class Op>
bool convolve_by_parts(const Op& op, Workers& workers) {
  const Filter filter(op);
  if (!PartBands::pay(filter)) return false;
  const ops::ConvolutionGeometry& g = filter.geometry;
  Scratch& scratch = workers.scratch();
  const int threads = workers.threads();
  const PartBands bands(filter, workers);
  const PartedFilter parted(filter, workers);
  parted.for_weights([&](float& own, Index whole) { own = filter.weights[whole]; });
  const PackedMatrices weights = transform_filter(
      Filter(ops::Convolve{parted.geometry, nullptr, parted.weights}), bands.targets, workers);

  const Spectrum in(scratch, bands.sources, bands.most_source_tiles(),
                    filter.source_view().channels);
  const Spectrum out(scratch, bands.targets, bands.tiles(0), filter.target_view().channels);
  const auto margin = [&](const ops::Window& w) {
    return filter.transposed ? w.kernel - 1 - w.pad : w.pad;
  };
  const ToSpectrum to_spectrum(scratch, bands.sources, &LineTransforms::input, filter.source,
                               filter.source_view(), {margin(g.rows), margin(g.columns)}, in,
                               threads);
  const Finisher finish(filter, scratch);
  const FromSpectrum from_spectrum(scratch, bands.targets, filter, finish, out, threads);
  const Index* parts = bands.locate_parts(scratch, in, filter.group_sources());
  auto* tables = scratch.take<Index>(threads * bands.tiles(0));
  const Slabs ins(scratch, threads, in.floats);
  const Slabs outs(scratch, threads, out.floats);
  const PanelKernel kernel = panel_kernel();

  workers.for_each(bands.count(), [&](Index band, int thread) {
    bands.for_sources(band, in, ins[thread],
                      [&](Index strip, float* row) { to_spectrum(strip, row, thread); });
    const Index* tiles = bands.locate_tiles(band, in, tables + thread * bands.tiles(0));
    for (Index point = 0; point < bands.targets.points(); ++point) {
      kernel.multiply(
          {.rows = bands.tiles(band),
           .columns = filter.group_targets(),
           .depth = parted.geometry.group_inputs(),
           .a = ins[thread] + point * in.point_stride,
           .a_rows = tiles,
           .a_depths = parts,
           .b = weights[point * g.groups],
           .c = outs[thread] + point * out.point_stride,
           .c_rows = out.row_offsets,
           .groups = {g.groups, filter.group_sources(), weights.stride(), filter.group_targets()}});
    }
    bands.for_targets(band, out, outs[thread],
                      [&](Index strip, float* row) { from_spectrum(strip, row, thread); });
  });
  return true;
}

bool correlate_by_parts(const ops::ConvolutionWeightGradient& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  const Filter filter(ops::Convolve{g});
  if (!PartBands::pay(filter)) return false;
  Scratch& scratch = workers.scratch();
  const PartBands bands(filter, workers);
  const PartedFilter parted(filter, workers);
  const Index shares = workers.shares(bands.count());

  const Spectrum x(scratch, bands.sources, bands.most_source_tiles(), g.inputs);
  const Spectrum dy(scratch, bands.targets, bands.tiles(0), g.outputs);
  const Spectrum sum(scratch, bands.targets, parted.geometry.group_inputs(), g.outputs);
  const ToSpectrum from_x(scratch, bands.sources, &LineTransforms::input, op.x, g.x(),
                          {g.rows.pad, g.columns.pad}, x, workers.threads());
  const ToSpectrum from_dy(scratch, bands.targets, &LineTransforms::output_gradient, op.dy, g.y(),
                           {0, 0}, dy, workers.threads());
  const Index* parts = bands.locate_parts(scratch, x, g.group_inputs());
  auto* tables = scratch.take<Index>(shares * bands.tiles(0));
  const Slabs xs(scratch, shares, x.floats);
  const Slabs dys(scratch, shares, dy.floats);
  const Slabs sums(scratch, shares, sum.floats);
  const PanelKernel kernel = panel_kernel();

  workers.for_shares(bands.count(), [&](Index share, Index band, bool first) {
    const auto thread = static_cast<int>(share);
    bands.for_sources(band, x, xs[share],
                      [&](Index strip, float* row) { from_x(strip, row, thread); });
    bands.for_targets(band, dy, dys[share],
                      [&](Index strip, float* row) { from_dy(strip, row, thread); });
    const Index* tiles = bands.locate_tiles(band, x, tables + share * bands.tiles(0));
    for (Index point = 0; point < bands.targets.points(); ++point) {
      kernel.multiply(
          {.rows = parted.geometry.group_inputs(),
           .columns = g.group_outputs(),
           .depth = bands.tiles(band),
           .a = xs[share] + point * x.point_stride,
           .a_rows = parts,
           .a_depths = tiles,
           .b = kernel.in_place(dys[share] + point * dy.point_stride, dy.row_stride),
           .c = sums[share] + point * sum.point_stride,
           .c_rows = sum.row_offsets,
           .accumulate = !first,
           .groups = {g.groups, g.group_inputs(), g.group_outputs(), g.group_outputs()}});
    }
  });
  add_filter_gradient(sums, shares, sum, bands.targets,
                      {{}, parted.geometry, nullptr, nullptr, parted.weights}, workers);
  parted.for_weights([&](float own, Index whole) { op.gradient[whole] += own; });
  return true;
}

}  // namespace
}  // namespace winograd

void install_winograd_large_filter(Device& device, Workers& workers) {
  offer(device, workers, winograd::convolve_by_parts<ops::Convolve>);
  offer(device, workers, winograd::convolve_by_parts<ConvolveWithEpilogue>);
  offer(device, workers, winograd::convolve_by_parts<ops::ConvolveTransposed>);
  offer(device, workers, winograd::correlate_by_parts);
}

}  // namespace caffe::cpu
