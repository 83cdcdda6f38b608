// Which taps of a filter reach which target pixels, for the depthwise kernels. All offsets are in
// floats of a channels-last image.
#pragma once

#include "backend/cpu/memory.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {

struct TapOffset {
  Index source, weight;
};

/// Evenly spaced pixels of one row that the same taps reach. The offsets are for the first.
struct TapRun {
  Index target, count;
  Index source_step, target_step;
  std::span<const TapOffset> offsets;
};

class TapRuns {
 public:
  TapRuns(Scratch& scratch, const ops::ConvolutionGeometry& g, bool transposed, Index tap_stride,
          int threads);

  /// Calls `visit(run)` for runs that cover a target row. `locate(row)` is the offset of a source
  /// row.
  template <class Locate, class Visit>
  void for_row(Index row, int thread, const Locate& locate, const Visit& visit) const {
    const std::span rows(joined_ + thread * joined_stride_, rows_[row].size());
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows[i] = {locate(rows_[row][i].source), rows_[row][i].weight};
    TapOffset* const first = rows.data() + rows.size();
    for (TapRun run : columns_) {
      TapOffset* next = first;
      for (const TapOffset& down : rows) {
        for (const TapOffset& across : run.offsets)
          *next++ = {down.source + across.source, down.weight + across.weight};
      }
      run.offsets = {first, next};
      visit(run);
    }
  }

 private:
  const std::span<const TapOffset>* rows_;  // with the numbers of the source rows
  std::span<const TapRun> columns_;
  Index joined_stride_;
  TapOffset* joined_;
};

}  // namespace caffe::cpu
