// Which taps of a filter reach which target pixels, for the depthwise kernels. All offsets are in
// floats of a channels-last image.
#pragma once

#include "backend/cpu/memory.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {

struct Link {
  Index source, weight;
};

/// Evenly spaced pixels of one row that the same taps reach. The links are the first pixel's.
struct TapRun {
  Index target, count;
  Index source_step, target_step;
  std::span<const Link> links;
  bool slides;  ///< the links come in threes, each a source step beyond the last
};

class TapRuns {
 public:
  TapRuns(Scratch& scratch, const ops::ConvolutionGeometry& g, bool transposed, Index tap_stride,
          int threads);

  /// Calls `visit(run)` for runs that cover a target row.
  template <class Visit>
  void for_row(Index row, int thread, const Visit& visit) const {
    Link* const first = joined_ + thread * joined_stride_;
    for (TapRun run : columns_) {
      Link* next = first;
      for (const Link& down : rows_[row]) {
        for (const Link& across : run.links)
          *next++ = {down.source + across.source, down.weight + across.weight};
      }
      run.links = {first, next};
      visit(run);
    }
  }

 private:
  const std::span<const Link>* rows_;
  std::span<const TapRun> columns_;
  Index joined_stride_;
  Link* joined_;
};

}  // namespace caffe::cpu
