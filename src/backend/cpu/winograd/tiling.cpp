#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {
namespace {

// The two axes' rounding errors multiply. Up to here they stay near 4e-6 of the largest result;
// tiles of 6x6 would reach 1e-5.
constexpr int kLargestSumOfTiles = 10;
constexpr Index kTilesInAStrip = 12;
// Transforming the filter costs about as much as multiplying it with this many tiles.
constexpr Index kFilterInTiles = 16;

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
  const auto plain = [](const ops::Window& w) { return w.kernel == 3 && w.stride == 1; };
  // With narrower groups the transforms outweigh the products that they save.
  const bool wide =
      min(g.group_inputs(), g.group_outputs()) >= 4 && g.group_inputs() * g.group_outputs() >= 64;
  if (g.layout != Layout::kChannelsLast || !plain(g.rows) || !plain(g.columns) || !wide)
    return std::nullopt;

  std::optional<Tiling> best;
  Index min_work =
      9 * target.images * target.rows * target.columns * 2 / 3;  // it must save a third
  // Tall tiles win a tie, because the column transform is cheaper than the row transform.
  for (int down = kLargestTile; down >= kSmallestTile; --down) {
    for (int across = kSmallestTile; across <= min(kLargestTile, kLargestSumOfTiles - down);
         ++across) {
      const Tiling tiling({target.rows, g.rows.dilation, down},
                          {target.columns, g.columns.dilation, across}, target.images);
      const Index work = (tiling.tiles() + kFilterInTiles) * tiling.points();
      if (work >= min_work) continue;
      min_work = work;
      best = tiling;
    }
  }
  return best;
}

}  // namespace caffe::cpu::winograd
