// Convolution and deconvolution with one channel to a group, such as bilinear upsampling.
//
// In the channels-last layout, each lane of a vector is one group. Tables list only the taps that
// reach each target row and each run of columns, so padding and the holes of a strided transpose
// are never visited, and both directions are a gather. A few pixels of a run go through the
// channels together, so that weights are loaded once for all of them and memory is read in order.
#include <algorithm>

#include "backend/cpu/epilogue_kernel.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/tap_runs.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr int kBlock = 4;

bool is_depthwise(const ops::ConvolutionGeometry& g) {
  return g.layout == Layout::kChannelsLast && g.groups == g.inputs && g.groups == g.outputs;
}

// Calls `visit(block size, first pixel)` for blocks of 4, 2 and 1 that cover a run.
template <int kPixels = kBlock, class Visit>
HWY_INLINE void for_blocks(Index first, Index count, const Visit& visit) {
  for (; first + kPixels <= count; first += kPixels)
    visit(std::integral_constant<int, kPixels>(), first);
  if constexpr (kPixels > 1) for_blocks<kPixels / 2>(first, count, visit);
}

// Calls `use(tap, pixel, source vector)` for kAcross neighbouring taps and kPixels pixels.
// Neighbouring taps read overlapping source pixels, and each of those is loaded only once.
template <int kPixels, int kAcross, class Use>
HWY_INLINE void for_taps(const float* x, Index step, const Use& use) {
#pragma GCC unroll 8
  for (int j = 0; j < kPixels + kAcross - 1; ++j) {
    const Vector value = load(x + j * step);
#pragma GCC unroll 3
    for (int k = 0; k < kAcross; ++k) {
      if (j - k >= 0 && j - k < kPixels) use(k, j - k, value);
    }
  }
}

template <int kPixels, int kAcross>
HWY_NOINLINE void gather(const TapRun run, const float* source, const float* weights, float* target,
                         Index channels) {
  for (Index c = 0; c < channels; c += kLanes) {
    Vector sums[kPixels];
    for (Vector& sum : sums) sum = splat(0);
    for (const TapOffset* offset = run.offsets.data(); offset != std::to_address(run.offsets.end());
         offset += kAcross) {
      Vector taps[kAcross];
      for (int k = 0; k < kAcross; ++k) taps[k] = load(weights + offset[k].weight + c);
      for_taps<kPixels, kAcross>(
          source + offset->source + c, run.source_step,
          [&](int k, int i, Vector x) { sums[i] = hn::MulAdd(x, taps[k], sums[i]); });
    }
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i)
      store(sums[i], target + i * run.target_step + c, channels - c);
  }
}

template <class Op>
bool convolve_depthwise(const Op& op, Workers& workers) {
  const ConvArgs args(op);
  const ops::ConvolutionGeometry& g = args.geometry;
  if (!is_depthwise(g)) return false;
  const ImageView from = args.source_view();
  const ImageView to = args.target_view();
  const Index channels = g.groups;
  const Index tap_stride = round_up(channels, kLanes);
  float* weights = workers.scratch().take(g.taps() * tap_stride);
  for (Index tap = 0; tap < g.taps(); ++tap) {
    for (Index c = 0; c < channels; ++c)
      weights[tap * tap_stride + c] = args.weights[c * g.taps() + tap];
  }
  const TapRuns runs(workers.scratch(), g, args.transposed, tap_stride, workers.threads());
  const EpilogueKernel apply_epilogue(args, workers.scratch());

  workers.for_each(to.images * to.rows, [&](Index line, int thread) {
    const float* source = args.source + from.offset(line / to.rows, 0, 0, 0);
    float* target = args.target + line * to.columns * channels;
    Prefetcher prefetcher(stream_of(args.source, from, g.rows.extent()), stream_of(args.target, to),
                          line, to.images * to.rows, divide_up(to.columns, kBlock));
    runs.for_row(line % to.rows, thread, [&](const TapRun& run) {
      for_blocks(0, run.count, [&](auto pixels, Index first) {
        prefetcher.step();
        (run.slides ? gather<pixels, 3>
                    : gather<pixels, 1>)(run, source + first * run.source_step, weights,
                                         target + run.target + first * run.target_step, channels);
      });
    });
    apply_epilogue(target, to.columns);
  });
  return true;
}

template <int kPixels, int kAcross>
HWY_NOINLINE void correlate(const TapRun run, const float* source, const float* dy, float* sums,
                            Index channels) {
  for (Index c = 0; c < channels; c += kLanes) {
    Vector gradients[kPixels];
#pragma GCC unroll 8
    for (int i = 0; i < kPixels; ++i) gradients[i] = load(dy + i * run.target_step + c);
    for (const TapOffset* offset = run.offsets.data(); offset != std::to_address(run.offsets.end());
         offset += kAcross) {
      Vector taps[kAcross];
      for (int k = 0; k < kAcross; ++k) taps[k] = load(sums + offset[k].weight + c);
      for_taps<kPixels, kAcross>(
          source + offset->source + c, run.source_step,
          [&](int k, int i, Vector x) { taps[k] = hn::MulAdd(x, gradients[i], taps[k]); });
      for (int k = 0; k < kAcross; ++k) store(taps[k], sums + offset[k].weight + c);
    }
  }
}

bool depthwise_gradient(const ops::ConvolutionWeightGradient& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  if (!is_depthwise(g)) return false;
  const Index channels = g.groups;
  const Index tap_stride = round_up(channels, kLanes);
  const Index floats = g.taps() * tap_stride;
  const Index lines = g.images * g.rows.output;
  const Index partitions = workers.partitions(lines);
  const Slabs sums(workers.scratch(), partitions, floats);
  // Each row is summed separately, or rounding errors would grow with the batch size.
  const Slabs line_sums(workers.scratch(), partitions, floats);
  const TapRuns runs(workers.scratch(), g, false, tap_stride, static_cast<int>(partitions));

  workers.for_partitions(lines, [&](Index partition, Index line, bool first_of_partition) {
    const float* x = op.x + g.x().offset(line / g.rows.output, 0, 0, 0);
    const float* dy = op.dy + line * g.columns.output * channels;
    float* sum = (first_of_partition ? sums : line_sums)[partition];
    std::fill_n(sum, floats, 0.0F);
    Prefetcher prefetcher(stream_of(op.x, g.x(), g.rows.extent()), stream_of(op.dy, g.y()), line,
                          lines, divide_up(g.columns.output, kBlock));
    runs.for_row(line % g.rows.output, static_cast<int>(partition), [&](const TapRun& run) {
      for_blocks(0, run.count, [&](auto pixels, Index first) {
        prefetcher.step();
        (run.slides ? correlate<pixels, 3>
                    : correlate<pixels, 1>)(run, x + first * run.source_step,
                                            dy + run.target + first * run.target_step, sum,
                                            channels);
      });
    });
    float* total = sums[partition];
    for (Index i = 0; !first_of_partition && i < floats; i += kLanes)
      store(hn::Add(load(total + i), load(sum + i)), total + i);
  });

  sums.add_to_first(partitions, 0, floats);
  for (Index c = 0; c < channels; ++c) {
    for (Index tap = 0; tap < g.taps(); ++tap)
      op.gradient[c * g.taps() + tap] += sums[0][tap * tap_stride + c];
  }
  return true;
}

void offer_depthwise(Device* device, Workers* workers) {
  offer(*device, *workers, convolve_depthwise<ops::Convolve>);
  offer(*device, *workers, convolve_depthwise<ops::FusedConvolve>);
  offer(*device, *workers, convolve_depthwise<ops::ConvolveTransposed>);
  offer(*device, *workers, depthwise_gradient);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_depthwise);

void install_depthwise(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_depthwise)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
