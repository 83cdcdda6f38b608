#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {
namespace {

// The two axes' rounding errors multiply. Up to here they stay near 4e-6 of the largest result;
// two sides of 8 would reach 1e-5.
constexpr int kLargestSumOfSides = 14;
constexpr Index kTilesInAStrip = 12;
// Transforming the filter costs about as much as multiplying it with this many tiles.
constexpr Index kFilterInTiles = 10;

int largest_tile(int taps) { return taps == 1 ? 1 : kLargestSide + 1 - taps; }

}  // namespace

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

std::optional<Tiling> Tiling::choose(const ops::ConvolutionGeometry& g, const ImageView& target) {
  const auto plain = [](const ops::Window& w) {
    return w.kernel % 2 == 1 && w.kernel < kLargestSide && w.stride == 1;
  };
  // With narrower groups the transforms outweigh the products that they save.
  const bool is_wide =
      min(g.group_inputs(), g.group_outputs()) >= 4 && g.group_inputs() * g.group_outputs() >= 64;
  if (g.taps() == 1 || !plain(g.rows) || !plain(g.columns) || !is_wide) return std::nullopt;

  std::optional<Tiling> best;
  Index min_work =
      g.taps() * target.images * target.rows * target.columns * 2 / 3;  // it must save a third
  const auto tall = static_cast<int>(g.rows.kernel);
  const auto wide = static_cast<int>(g.columns.kernel);
  // Tall tiles win a tie, because the column transform is cheaper than the row transform.
  for (int down = largest_tile(tall); down >= min(tall, 2); --down) {
    for (int across = min(wide, 2); across <= largest_tile(wide); ++across) {
      const Tiling tiling({target.rows, g.rows.dilation, down, tall},
                          {target.columns, g.columns.dilation, across, wide}, target.images);
      if (tiling.rows.side() + tiling.columns.side() > kLargestSumOfSides) continue;
      const Index work = (tiling.tiles() + kFilterInTiles) * tiling.points();
      if (work >= min_work) continue;
      min_work = work;
      best = tiling;
    }
  }
  return best;
}

}  // namespace caffe::cpu::winograd
