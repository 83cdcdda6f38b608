// The weight gradient for groups of one channel, or a few. The sums of several taps stay in
// registers along a run of pixels.
#include <algorithm>

#include "backend/cpu/depthwise/source_rows.hpp"
#include "backend/cpu/depthwise/tap_runs.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/tail_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise/weight_gradient.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/depthwise/groups-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// So many pixels stay in the L1 cache from one vector of channels to the next.
constexpr Index kRunPixels = 32;

struct Stretch {
  const float* x;
  const float* dy;
  Index pixels, x_step;
  float* sums;
  const LaneOrder& order;
  Prefetcher& prefetcher;
};

template <int kTaps, bool kSwaps>
HWY_NOINLINE void correlate(const Stretch& s, const TapOffset* offsets) {
  const Index channels = s.order.channels;
  const Index x_step = s.x_step;
  float* sums = s.sums;
  for (Index c = 0; c < channels; c += kLanes, sums += s.order.taps * s.order.tap_stride()) {
    s.prefetcher.step();
    for (int r = 0; r < (kSwaps ? s.order.width : 1); ++r) {
      const LaneSwap swap(r);
      Vector taps[kTaps];
      const float* x[kTaps];
      unrolled<kTaps>([&](int k) CAFFE_INLINE {
        taps[k] = splat(0);
        x[k] = hide_from_optimizer(s.x + offsets[k].source + c);
      });
      const float* dy = s.dy + c;
      for (Index at = 0, end = s.pixels * x_step; at != end; at += x_step, dy += channels) {
        const Vector gradient = kSwaps ? swap(load(dy)) : load(dy);
        unrolled<kTaps>([&](int k) CAFFE_INLINE { accumulate(taps[k], gradient, x[k] + at); });
      }
      unrolled<kTaps>([&](int k) CAFFE_INLINE {
        float* sum = sums + offsets[k].weight + r * kLanes;
        store(hn::Add(load(sum), taps[k]), sum);
      });
    }
  }
}

template <int kTaps, int... kFewer>
void correlate_all(const Stretch& s, std::span<const TapOffset> offsets) {
  for (; offsets.size() >= kTaps; offsets = offsets.subspan(kTaps))
    (s.order.width > 1 ? correlate<kTaps, true> : correlate<kTaps, false>)(s, offsets.data());
  if constexpr (kTaps > 1) correlate_all<kFewer...>(s, offsets);
}

bool depthwise_gradient(const GradientArgs& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  if (!has_narrow_groups(g)) return false;
  Scratch& scratch = workers.scratch();
  const LaneOrder order(g);
  const Index lines = g.images * g.rows.output;
  const Index partitions = workers.partitions(lines);
  const Slabs sums(scratch, partitions, order.floats());
  // Each image is summed separately, or rounding errors would grow with the batch size.
  const Slabs image_sums(scratch, partitions, order.floats());
  const TapRuns runs(scratch, g, false, order.tap_stride(), static_cast<int>(partitions));
  const SourceRows rows(op.x, g.x(), op.prologue, g.rows.extent(), partitions, scratch);
  const auto add_image = [&](Index partition) {
    for (Index i = 0; i < order.floats(); ++i)
      sums[partition][i] += std::exchange(image_sums[partition][i], 0.0F);
  };
  for (Index partition = 0; partition < partitions; ++partition) {
    for (float* slab : {sums[partition], image_sums[partition]})
      std::fill_n(slab, order.floats(), 0.0F);
  }

  workers.for_partitions(lines, [&](Index partition, Index line, bool /*first*/) {
    const float* dy = op.dy + line * g.columns.output * g.outputs;
    Prefetcher prefetcher(divide_up(g.columns.output, kRunPixels) * divide_up(g.outputs, kLanes));
    if (op.prologue.empty())
      prefetcher.add(stream_of(op.x, g.x(), g.rows.extent() - 1 - g.rows.pad), line, lines);
    prefetcher.add(stream_of(op.dy, g.y()), line, lines);
    runs.for_row(
        line % g.rows.output, static_cast<int>(partition),
        [&](Index row) { return rows.offset(line / g.rows.output, row, partition); },
        [&](const TapRun& run) {
          for (Index first = 0; first < run.count; first += kRunPixels) {
            correlate_all<9, 6, 4, 2, 1>(
                {rows.base(partition) + first * run.source_step,
                 dy + run.target + first * run.target_step, min(kRunPixels, run.count - first),
                 run.source_step, image_sums[partition], order, prefetcher},
                run.offsets);
          }
        });
    if (line % g.rows.output == 0) add_image(partition);
  });

  for (Index partition = 0; partition < partitions; ++partition) add_image(partition);
  sums.add_to_first(partitions, 0, order.floats());
  order.for_weights([&](Index at, Index input, Index output, Index tap) {
    op.gradient[order.stored(input, output, tap)] += sums[0][at];
  });
  BiasSums::add_all(op, workers);
  return true;
}

void offer_depthwise_weight_gradient(Device* device, Workers* workers) {
  offer_weight_gradient(*device, *workers, depthwise_gradient);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_depthwise_weight_gradient);

void install_depthwise_weight_gradient(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_depthwise_weight_gradient)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
