#include "backend/cpu/winograd/tiling.hpp"

#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu::winograd {
namespace {

// The two axes' rounding errors multiply. Up to here they stay near 4e-6 of the largest result;
// two sides of 8 would reach 1e-5.
constexpr int kLargestSumOfSides = 14;
constexpr Index kTilesInAStrip = 12;
// Transforming the filter costs about as much as multiplying it with this many tiles.
constexpr Index kFilterInTiles = 10;
// Transforming one value costs about as much as this many multiply-adds of a direct convolution.
constexpr Index kTransformCost = 18;
constexpr Index kGradientTransformCost = 10;

int largest_tile(int taps) { return taps == 1 ? 1 : kLargestSide + 1 - taps; }

// For each pair of an input and an output channel, and each phase.
Index multiplications(const Tiling& tiling) {
  return (tiling.tiles() + kFilterInTiles) * tiling.points();
}

int cell_taps(const ops::Window& w) { return static_cast<int>(divide_up(w.kernel, w.stride)); }

}  // namespace

Margin Margin::of_source(const ConvArgs& args) {
  const auto margin = [&](const ops::Window& w) {
    return args.transposed ? (cell_taps(w) - 1) * w.dilation - w.pad / w.stride : w.pad;
  };
  return {margin(args.geometry.rows), margin(args.geometry.columns)};
}

Margin Margin::of_target(const ConvArgs& args) {
  const auto margin = [&](const ops::Window& w) { return args.transposed ? w.pad % w.stride : 0; };
  return {margin(args.geometry.rows), margin(args.geometry.columns)};
}

Tiling::Tiling(const TileAxis& down, const TileAxis& across, Index images)
    : rows(down), columns(across), images_(images) {
  const Index periods = divide_up(columns.length, columns.period());
  const Index pieces = divide_up(periods, divide_up(kTilesInAStrip, columns.dilation));
  strip_columns_ = divide_up(periods, pieces) * columns.period();
  strips_across_ = divide_up(columns.length, strip_columns_);
}

Strip Tiling::strip(Index number) const {
  const Index line = number / strips_across_;
  const Index column = number % strips_across_ * strip_columns_;
  const Index width = min(strip_columns_, columns.length - column);
  const Index down = rows.count();
  return {line / down, rows.start(line % down), column, width, columns.count_within(width)};
}

std::optional<Tiling> Tiling::choose(const ops::ConvolutionGeometry& g, Pass pass) {
  const auto plain = [](const ops::Window& w) {
    return w.stride <= w.kernel && cell_taps(w) < kLargestSide &&
           (w.stride == 1 || w.dilation == 1);
  };
  // With fewer taps to a phase, as for 3x3 at stride 2, the filter grows much and saves little.
  if (!plain(g.rows) || !plain(g.columns) || g.taps() < 3 * Phases::of_x(g).count())
    return std::nullopt;

  const auto axis = [pass](const ops::Window& w, int tile) {
    const Index x_cells = divide_up(w.input + w.pad % w.stride, w.stride);
    return TileAxis{pass == Pass::kTransposed ? x_cells : w.output, w.dilation, tile, cell_taps(w)};
  };
  std::optional<Tiling> best;
  const int tall = cell_taps(g.rows);
  const int wide = cell_taps(g.columns);
  // Tall tiles win a tie, because the column transform is cheaper than the row transform.
  for (int down = largest_tile(tall); down >= min(tall, 2); --down) {
    for (int across = min(wide, 2); across <= largest_tile(wide); ++across) {
      const Tiling tiling(axis(g.rows, down), axis(g.columns, across), g.images);
      if (tiling.rows.side() + tiling.columns.side() > kLargestSumOfSides) continue;
      if (!best || multiplications(tiling) < multiplications(*best)) best = tiling;
    }
  }
  return best;
}

bool Tiling::beats_direct(const ops::ConvolutionGeometry& g, Pass pass) const {
  // The products of such narrow groups are all loads and stores.
  if (g.groups > 1 && min(g.group_inputs(), g.group_outputs()) < 4) return false;
  const Phases phases = Phases::of_x(g);
  const ImageView pixels = pass == Pass::kTransposed && phases.count() == 1 ? g.x() : g.y();
  const Index direct = g.taps() * (pixels.count() / pixels.channels);
  const Index saved = direct - phases.count() * multiplications(*this);
  if (3 * saved < direct) return false;

  // The rest is in multiply-adds. A product with one vector of columns is a third slower.
  const Index lanes = gemm_microkernel().lanes;
  const Index columns = pass == Pass::kTransposed ? g.group_inputs() : g.group_outputs();
  const Index channel_pairs = (pass == Pass::kTransposed ? g.outputs : g.inputs) *
                              max(round_up(columns, lanes), 3 * lanes / 2);
  const Index per_point =
      phases.rows * round_up(phases.columns * g.inputs, lanes) + round_up(g.outputs, lanes);
  return saved * channel_pairs >
         tiles() * points() * per_point *
             (pass == Pass::kWeightGradient ? kGradientTransformCost : kTransformCost);
}

}  // namespace caffe::cpu::winograd
