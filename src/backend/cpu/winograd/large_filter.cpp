// Filters of 4x4 and more, with stride 1, by Winograd's F(4x4, 4x4): for 7x7, a quarter of the
// multiplications.
//
// The filter is cut into parts of 4x4 taps. Tiles are 4 pixels apart too, so the next part reads
// just what the next tile reads. Each tile of the source is therefore transformed once, and the
// parts only add to the depth of the products.
#include <algorithm>

#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/winograd/whole_filter.hpp"

namespace caffe::cpu {
namespace winograd {
namespace {

constexpr int kPart = 4;
constexpr Index kBandTiles = 144;
constexpr Index kMaxTransformedFilterFloats = Index{1} << 24;

Index parts_of(const ops::Window& w) { return divide_up(w.kernel, kPart); }

Tiling tiling_by_parts(Index images, Index rows, Index columns) {
  return {{rows, 1, kPart, kPart}, {columns, 1, kPart, kPart}, images};
}

// The target's tiles, in bands of whole lines, and the source's tiles that they read.
class PartBands {
 public:
  PartBands(const ConvArgs& args, Workers& workers)
      : PartBands(args.geometry, args.target_view(), workers.threads()) {}

  /// Whether this method saves a third of the work. Transforming the filter counts as 32 tiles.
  static bool saves_work(const ConvArgs& args) {
    const ops::ConvolutionGeometry& g = args.geometry;
    const auto plain = [](const ops::Window& w) {
      return w.kernel >= kPart && w.stride == 1 && w.dilation == 1;
    };
    if (g.layout != Layout::kChannelsLast || !plain(g.rows) || !plain(g.columns) ||
        min(g.group_inputs(), g.group_outputs()) < 8)
      return false;
    const ImageView view = args.target_view();
    const Tiling tiling = tiling_by_parts(view.images, view.rows, view.columns);
    const Index per_tile = tiling.points() * parts_of(g.rows) * parts_of(g.columns);
    const std::optional<Tiling> whole = Tiling::choose(g, pass_of(args));
    if (whole && whole->tiles() * whole->points() <= tiling.tiles() * per_tile) return false;
    return per_tile * g.group_inputs() * g.outputs <= kMaxTransformedFilterFloats &&
           3 * (tiling.tiles() + 32) * per_tile <= 2 * g.taps() * (view.count() / view.channels);
  }

  Index count() const { return divide_up(lines_, height_); }
  Index tiles(Index band) const { return (end(band) - begin(band)) * targets.columns.count(); }
  Index max_source_tiles() const {
    const Index images = divide_up(height_, targets.rows.count()) + 1;
    return (height_ + images * extra_lines()) * sources.columns.count();
  }

  /// Calls `transform(strip, its first row of transformed tiles)` for each strip of a band.
  template <class Transform>
  void for_targets(Index band, const TileLayout& layout, float* transformed,
                   const Transform& transform) const {
    for_lines(targets, begin(band), end(band), layout, transformed, transform);
  }
  template <class Transform>
  void for_sources(Index band, const TileLayout& layout, float* transformed,
                   const Transform& transform) const {
    for_lines(sources, source_line(begin(band)), source_line(end(band) - 1) + extra_lines() + 1,
              layout, transformed, transform);
  }

  /// For each target tile of a band, the offset of the source tile that its first part reads.
  const Index* locate_tiles(Index band, const TileLayout& layout, Index* table) const {
    Index* next = table;
    for (Index line = begin(band); line < end(band); ++line) {
      const Index first = (source_line(line) - source_line(begin(band))) * sources.columns.count();
      next = std::copy_n(layout.row_offsets + first, targets.columns.count(), next);
    }
    return table;
  }
  /// The offsets from that source tile to each [part][channel].
  const Index* locate_parts(Scratch& scratch, const TileLayout& layout, Index channels) const {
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
  Index end(Index band) const { return min(lines_, (band + 1) * height_); }
  Index extra_lines() const { return down_ - 1; }
  Index source_line(Index line) const { return line + line / targets.rows.count() * extra_lines(); }

  template <class Transform>
  static void for_lines(const Tiling& tiling, Index first, Index last, const TileLayout& layout,
                        float* transformed, const Transform& transform) {
    for (Index s = first * tiling.strips_across(); s < last * tiling.strips_across(); ++s)
      transform(s, transformed +
                       layout.row_offsets[tiling.first_tile(s) - first * tiling.columns.count()]);
  }

  Index down_, across_, lines_, height_;
};

// A large filter, rearranged as a 4x4 filter with an input channel for each [part][source].
class SplitFilter {
 public:
  static ops::ConvolutionGeometry geometry_for(const ConvArgs& args) {
    ops::ConvolutionGeometry g = args.geometry;
    g.inputs = parts_of(g.rows) * parts_of(g.columns) * args.source_view().channels;
    g.outputs = args.target_view().channels;
    g.rows.kernel = g.columns.kernel = kPart;
    return g;
  }

  SplitFilter(const ConvArgs& args, Workers& workers)
      : geometry(geometry_for(args)),
        weights(workers.scratch().take(geometry.weights().count())),
        args_(args),
        workers_(workers) {
    std::fill_n(weights, geometry.weights().count(), 0.0F);
  }

  /// Calls `visit(weight, offset)` with each weight here and its offset in the original filter.
  template <class Visit>
  void for_weights(const Visit& visit) const {
    const ops::ConvolutionGeometry& g = args_.geometry;
    const Index sources = args_.group_sources();
    const Index targets = args_.group_targets();
    workers_.for_each(geometry.outputs, [&](Index target, int /*thread*/) {
      const Index first = target / targets * targets * sources * g.taps() +
                          target % targets * args_.target_stride();
      for (Index tap = 0; tap < g.taps(); ++tap) {
        const Index row = tap / g.columns.kernel;
        const Index column = tap % g.columns.kernel;
        const Index part = row / kPart * parts_of(g.columns) + column / kPart;
        float* own = weights + (target * geometry.group_inputs() + part * sources) * kPart * kPart +
                     row % kPart * kPart + column % kPart;
        const Index whole = first + (args_.transposed ? g.taps() - 1 - tap : tap);
        for (Index source = 0; source < sources; ++source)
          visit(own[source * kPart * kPart], whole + source * args_.source_stride());
      }
    });
  }

  ops::ConvolutionGeometry geometry;
  float* weights;

 private:
  const ConvArgs& args_;
  Workers& workers_;
};

bool convolve_by_parts(const ConvArgs& args, Workers& workers) {
  if (!PartBands::saves_work(args)) return false;
  const ops::ConvolutionGeometry& g = args.geometry;
  Scratch& scratch = workers.scratch();
  const int threads = workers.threads();
  const PartBands bands(args, workers);
  ConvArgs split(ops::Convolve{.geometry = SplitFilter::geometry_for(args)});
  const PackedMatrices weights = packed_filter(
      args, {Packing::kWinogradByParts}, filter_layout(split, bands.targets), scratch,
      [&](const PackedMatrices& to) {
        const SplitFilter split_filter(args, workers);
        split_filter.for_weights([&](float& own, Index whole) { own = args.weights[whole]; });
        split.weights = split_filter.weights;
        transform_filter(split, bands.targets, to, workers);
      });

  const TileLayout in(scratch, bands.sources, bands.max_source_tiles(),
                      args.source_view().channels);
  const TileLayout out(scratch, bands.targets, bands.tiles(0), args.target_view().channels);
  const ToWinogradDomain to_winograd(scratch, bands.sources, &LineTransforms::input, args.source,
                                     args.source_view(), Margin::of_source(args), in, threads,
                                     args.prologue);
  const TailKernel tail(args, bands.count(), scratch);
  const FromWinogradDomain from_winograd(scratch, bands.targets, args, tail, out, threads);
  const Index* parts = bands.locate_parts(scratch, in, args.group_sources());
  auto* tables = scratch.take<Index>(threads * bands.tiles(0));
  const Slabs ins(scratch, threads, in.floats);
  const Slabs outs(scratch, threads, out.floats);
  const GemmMicrokernel kernel = gemm_microkernel();

  workers.for_each(bands.count(), [&](Index band, int thread) {
    bands.for_sources(band, in, ins[thread],
                      [&](Index strip, float* row) { to_winograd(strip, row, thread); });
    const Index* tiles = bands.locate_tiles(band, in, tables + thread * bands.tiles(0));
    for (Index point = 0; point < bands.targets.points(); ++point) {
      kernel.multiply(
          {.rows = bands.tiles(band),
           .columns = args.group_targets(),
           .depth = split.geometry.group_inputs(),
           .a = ins[thread] + point * in.point_stride,
           .a_rows = tiles,
           .a_depths = parts,
           .b = weights[point * g.groups],
           .c = outs[thread] + point * out.point_stride,
           .c_rows = out.row_offsets,
           .groups = {g.groups, args.group_sources(), weights.stride(), args.group_targets()}});
    }
    bands.for_targets(band, out, outs[thread],
                      [&](Index strip, float* row) { from_winograd(strip, row, band, thread); });
  });
  tail.finish();
  return true;
}

bool weight_gradient_by_parts(const GradientArgs& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  const ConvArgs args(ops::Convolve{.geometry = g});
  if (!PartBands::saves_work(args)) return false;
  Scratch& scratch = workers.scratch();
  const PartBands bands(args, workers);
  const SplitFilter split_filter(args, workers);
  const Index partitions = workers.partitions(bands.count());

  const TileLayout x(scratch, bands.sources, bands.max_source_tiles(), g.inputs);
  const TileLayout dy(scratch, bands.targets, bands.tiles(0), g.outputs);
  const TileLayout sum(scratch, bands.targets, split_filter.geometry.group_inputs(), g.outputs);
  const ToWinogradDomain from_x(scratch, bands.sources, &LineTransforms::input, op.x, g.x(),
                                {g.rows.pad, g.columns.pad}, x, workers.threads(), op.prologue);
  const ToWinogradDomain from_dy(scratch, bands.targets, &LineTransforms::output_gradient, op.dy,
                                 g.y(), {0, 0}, dy, workers.threads());
  const Index* parts = bands.locate_parts(scratch, x, g.group_inputs());
  auto* tables = scratch.take<Index>(partitions * bands.tiles(0));
  const Slabs xs(scratch, partitions, x.floats);
  const Slabs dys(scratch, partitions, dy.floats);
  const Slabs sums(scratch, partitions, sum.floats);
  const GemmMicrokernel kernel = gemm_microkernel();

  workers.for_partitions(bands.count(), [&](Index partition, Index band, bool first) {
    const auto thread = static_cast<int>(partition);
    bands.for_sources(band, x, xs[partition],
                      [&](Index strip, float* row) { from_x(strip, row, thread); });
    bands.for_targets(band, dy, dys[partition],
                      [&](Index strip, float* row) { from_dy(strip, row, thread); });
    const Index* tiles = bands.locate_tiles(band, x, tables + partition * bands.tiles(0));
    for (Index point = 0; point < bands.targets.points(); ++point) {
      kernel.multiply(
          {.rows = split_filter.geometry.group_inputs(),
           .columns = g.group_outputs(),
           .depth = bands.tiles(band),
           .a = xs[partition] + point * x.point_stride,
           .a_rows = parts,
           .a_depths = tiles,
           .b = kernel.in_place(dys[partition] + point * dy.point_stride, dy.row_stride),
           .c = sums[partition] + point * sum.point_stride,
           .c_rows = sum.row_offsets,
           .accumulate = !first,
           .groups = {g.groups, g.group_inputs(), g.group_outputs(), g.group_outputs()}});
    }
  });
  add_filter_gradient(sums, partitions, sum, bands.targets,
                      {{}, split_filter.geometry, nullptr, nullptr, split_filter.weights}, workers);
  split_filter.for_weights([&](float own, Index whole) { op.gradient[whole] += own; });
  BiasSums::add_all(op, workers);
  return true;
}

}  // namespace
}  // namespace winograd

void install_winograd_large_filter(Device& device, Workers& workers) {
  offer_convolution(device, workers, winograd::convolve_by_parts);
  offer_weight_gradient(device, workers, winograd::weight_gradient_by_parts);
}

}  // namespace caffe::cpu
