// Convolution and deconvolution with one channel to a group, such as bilinear upsampling, or a few.
//
// Tables list only the taps that reach each target row and each run of columns, so padding and the
// holes of a strided transpose are never visited, and both directions are a gather. A few pixels of
// a run go through the channels together, so that weights are loaded once for all of them and
// memory is read in order.
#include <algorithm>

#include "backend/cpu/depthwise/source_rows.hpp"
#include "backend/cpu/depthwise/tap_runs.hpp"
#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/tail_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise/convolve.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/depthwise/groups-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTaskPixels = 128;

// What is the same for all runs of a line.
struct Line {
  const float* source;
  const float* weights;
  float* target;
  Index channels, vector_weights;
  const Stages& stages;
  Prefetcher& prefetcher;
};

// kPixels of a run, from `first` on. Each source pixel serves up to kAcross neighbouring taps.
template <int kGroup, int kAcross, int kPixels>
HWY_NOINLINE void gather(const Line& line, const TapRun& run, Index first) {
  const Stages stages = line.stages;  // vector stores may alias anything but a local
  const Index channels = line.channels;
  const Index source_step = run.source_step;
  const Index target_step = run.target_step;
  const float* source = line.source + first * source_step;
  float* target = line.target + run.target + first * target_step;
  const float* weights = line.weights;
  for (Index c = 0; c < channels; c += kLanes, weights += line.vector_weights) {
    Vector sums[kGroup][kPixels];
    unrolled<kGroup * kPixels>([&](int i)
                                   CAFFE_INLINE { sums[i / kPixels][i % kPixels] = splat(0); });
    for (const TapOffset *offset = run.offsets.data(), *end = offset + run.offsets.size();
         offset != end; offset += kAcross) {
      const float* x = hide_from_optimizer(source + offset->source + c);
      if constexpr (kGroup == 1) {
        Vector taps[kAcross];
        unrolled<kAcross>([&](int k) CAFFE_INLINE { taps[k] = load(weights + offset[k].weight); });
        unrolled<kPixels + kAcross - 1>([&](int j) CAFFE_INLINE {
          const Vector value = load(x);
          x = hide_from_optimizer(x + source_step);
          unrolled<kAcross>([&](int k) CAFFE_INLINE {
            if (j - k >= 0 && j - k < kPixels) accumulate(sums[0][j - k], value, taps[k]);
          });
        });
      } else {
        Vector values[kPixels];
        unrolled<kPixels>([&](int i) CAFFE_INLINE { values[i] = load(x + i * source_step); });
        unrolled<kGroup>([&](int r) CAFFE_INLINE {
          const Vector tap = load(weights + offset->weight + r * kLanes);
          unrolled<kPixels>([&](int i) CAFFE_INLINE { accumulate(sums[r][i], values[i], tap); });
        });
      }
    }
    unrolled<kGroup - 1>([&](int r) CAFFE_INLINE {
      const LaneSwap swap(r + 1);
      unrolled<kPixels>(
          [&](int i) CAFFE_INLINE { sums[0][i] = hn::Add(sums[0][i], swap(sums[r + 1][i])); });
    });
    const auto place = [&](int i) CAFFE_INLINE { return target + i * target_step + c; };
    apply_stages<1>(stages, sums[0], c, place);
    if (c + kLanes <= channels) {
      unrolled<kPixels>([&](int i) CAFFE_INLINE { store(sums[0][i], place(i)); });
    } else {
      unrolled<kPixels>([&](int i) CAFFE_INLINE { store(sums[0][i], place(i), channels - c); });
    }
  }
}

// Cuts a run into blocks of nearly equal size, as large as the registers allow.
template <int kGroup, int kAcross, int... kLess>
void gather_run(const Line& line, const TapRun& run,
                std::integer_sequence<int, kLess...> /*sizes*/) {
  static constexpr std::array kKernels{&gather<kGroup, kAcross, kLess + 1>...};
  constexpr Index kLargest = sizeof...(kLess);
  for (Index first = 0, left = run.count; left > 0;) {
    const Index size = left <= kLargest ? left : left < 2 * kLargest ? left / 2 : kLargest;
    line.prefetcher.step();
    kKernels[size - 1](line, run, first);
    first += size;
    left -= size;
  }
}

constexpr int block_pixels(Index group) {
  return group == 1 ? 8 : static_cast<int>(min<Index>(4, (kLanes == 16 ? 24 : 12) / group));
}

template <int kGroup = kWidestGroup>
void gather_run(const Line& line, const TapRun& run, Index group) {
  constexpr auto kSizes = std::make_integer_sequence<int, block_pixels(kGroup)>();
  if constexpr (kGroup > 1) {
    group == kGroup ? gather_run<kGroup, 1>(line, run, kSizes)
                    : gather_run<kGroup / 2>(line, run, group);
  } else {
    run.slides ? gather_run<1, 3>(line, run, kSizes) : gather_run<1, 1>(line, run, kSizes);
  }
}

bool convolve_depthwise(const ConvArgs& args, Workers& workers) {
  const ops::ConvolutionGeometry& g = args.geometry;
  if (!has_narrow_groups(g)) return false;
  Scratch& scratch = workers.scratch();
  const ImageView from = args.source_view();
  const ImageView to = args.target_view();
  const LaneOrder order(g);
  const float* weights =
      packed_filter(args, {Packing::kDepthwise}, order.floats(), scratch, [&](float* packed) {
        order.for_weights([&](Index at, Index source, Index target, Index tap) {
          packed[at] = args.weights[args.transposed ? order.stored(target, source, tap)
                                                    : order.stored(source, target, tap)];
        });
      });
  const TapRuns runs(scratch, g, args.transposed, order.tap_stride(), workers.threads());
  const SourceRows rows(args.source, from, args.prologue, g.rows.extent(), workers.threads(),
                        scratch);
  const Index lines = to.images * to.rows;
  const Index grain = workers.even_grain(lines, divide_up(kTaskPixels, to.columns));
  const TailKernel tail(args, divide_up(lines, grain), scratch);
  const Stages stages = tail.stages() != nullptr ? *tail.stages() : Stages();
  const bool prefetches = !fits_in_cache(from.count() + to.count());

  workers.for_each(divide_up(lines, grain), [&](Index task, int thread) {
    for (Index number = task * grain; number < min(lines, (task + 1) * grain); ++number) {
      Prefetcher prefetcher(divide_up(to.columns, block_pixels(order.width)));
      if (prefetches) {
        prefetcher.add(
            stream_of(args.source, from, args.transposed ? 1 : g.rows.extent() - 1 - g.rows.pad),
            number, lines);
        for (const float* tensor : tail.tensors())
          prefetcher.add(stream_of(tensor, to), number, lines);
      }
      const Line line{rows.base(thread),
                      weights,
                      args.target + number * to.columns * to.channels,
                      to.channels,
                      order.taps * order.tap_stride(),
                      stages,
                      prefetcher};
      runs.for_row(
          number % to.rows, thread,
          [&](Index row) { return rows.offset(number / to.rows, row, thread); },
          [&](const TapRun& run) { gather_run(line, run, order.width); });
      tail.gather(task, line.target, to.columns);
    }
  });
  tail.finish();
  return true;
}

void offer_depthwise(Device* device, Workers* workers) {
  offer_convolution(*device, *workers, convolve_depthwise);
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
