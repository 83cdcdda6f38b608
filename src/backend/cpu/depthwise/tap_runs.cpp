#include "backend/cpu/depthwise/tap_runs.hpp"

#include <algorithm>

namespace caffe::cpu {
namespace {

using TapOffsets = std::span<const TapOffset>;

const TapOffsets* taps_along_axis(Scratch& scratch, const ops::Window& w, bool transposed,
                                  TapOffset strides) {
  const Index targets = transposed ? w.input : w.output;
  auto* next = scratch.take<TapOffset>(targets * w.kernel);
  return scratch.tabulate(targets, [&](Index target) {
    TapOffset* first = next;
    for (Index tap = 0; tap < w.kernel; ++tap) {
      const Index source = transposed ? w.reader(target, tap) : w.source(target, tap);
      if (transposed ? source >= 0 : w.inside(source))
        *next++ = {source * strides.source, tap * strides.weight};
    }
    if (transposed) std::reverse(first, next);  // so that sources ascend
    return TapOffsets(first, next);
  });
}

}  // namespace

TapRuns::TapRuns(Scratch& scratch, const ops::ConvolutionGeometry& g, bool transposed,
                 Index tap_stride, int threads)
    : joined_stride_(round_up(g.taps() + g.rows.kernel, kCacheLine / sizeof(TapOffset))),
      joined_(scratch.take<TapOffset>(threads * joined_stride_)) {
  const ops::Window& w = g.columns;
  const Index channels = g.inputs;
  const Index targets = transposed ? w.input : w.output;
  rows_ = taps_along_axis(scratch, g.rows, transposed, {1, w.kernel * tap_stride});
  const TapOffsets* offsets = taps_along_axis(scratch, w, transposed, {channels, tap_stride});

  // In a strided transpose, columns that are a stride apart have the same taps.
  const Index phases = transposed ? w.stride : 1;
  const Index source_step = (transposed ? 1 : w.stride) * channels;
  auto* const runs = scratch.take<TapRun>(targets);
  Index count = 0;
  for (Index phase = 0; phase < phases; ++phase) {
    for (Index column = phase; column < targets; column += phases) {
      if (column > phase && std::ranges::equal(offsets[column], offsets[column - phases], {},
                                               &TapOffset::weight, &TapOffset::weight)) {
        ++runs[count - 1].count;
      } else {
        std::construct_at(runs + count++, TapRun{column * channels, 1, source_step,
                                                 phases * channels, offsets[column]});
      }
    }
  }
  columns_ = {runs, runs + count};
}

}  // namespace caffe::cpu
