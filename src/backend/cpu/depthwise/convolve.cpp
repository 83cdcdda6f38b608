// Convolution and deconvolution with one channel to a group, such as bilinear upsampling, or a few.
//
// Tables list only the taps that reach each target row and each run of columns, so padding and the
// holes of a strided transpose are never visited, and both directions are a gather. A few pixels of
// a run go through the channels together, so that weights are loaded once for all of them and
// memory is read in order. The commonest filters need no tables: see stencil-inl.hpp.
#include <algorithm>

#include "backend/cpu/depthwise/source_rows.hpp"
#include "backend/cpu/depthwise/tap_runs.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/tail_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/depthwise/convolve.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/depthwise/groups-inl.hpp"
#include "backend/cpu/depthwise/stencil-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTaskPixels = 128;
constexpr Index kSlowness = 3;  // of a multiply-add here, against one in a matrix product

// What is the same for all runs of a line.
struct Line {
  const float* source;
  const float* weights;
  float* target;
  Index channels, vector_weights;
  const Stages& stages;
  Prefetcher& prefetcher;
};

// The sums for kVectors of kPixels, from the channel that `source` and `weights` point to.
template <int kGroup, int kPixels, int kVectors>
HWY_INLINE void sum_taps(const TapRun& run, const float* source, const float* weights,
                         Index vector_weights, Vector (&sums)[kPixels * kVectors]) {
  const Index step = run.source_step;
  Vector others[kGroup][kPixels];  // for each r but 0
  unrolled<kPixels * kVectors>([&](int i) CAFFE_INLINE { sums[i] = splat(0); });
  unrolled<kGroup * kPixels>([&](int i)
                                 CAFFE_INLINE { others[i / kPixels][i % kPixels] = splat(0); });
  for (const TapOffset& offset : run.offsets) {
    const float* x = hide_from_optimizer(source + offset.source);
    const float* w = weights + offset.weight;
    if constexpr (kGroup == 1) {
      Vector taps[kVectors];
      unrolled<kVectors>([&](int v) CAFFE_INLINE { taps[v] = load(w + v * vector_weights); });
      unrolled<kPixels>([&](int i) CAFFE_INLINE {
        unrolled<kVectors>([&](int v) CAFFE_INLINE {
          accumulate(sums[i * kVectors + v], taps[v], x + v * kLanes);
        });
        x = hide_from_optimizer(x + step);
      });
    } else {
      Vector values[kPixels];
      unrolled<kPixels>([&](int i) CAFFE_INLINE { values[i] = load(x + i * step); });
      unrolled<kGroup>([&](int r) CAFFE_INLINE {
        const Vector tap = load(w + r * kLanes);
        unrolled<kPixels>([&](int i) CAFFE_INLINE {
          accumulate(r == 0 ? sums[i] : others[r][i], values[i], tap);
        });
      });
    }
  }
  unrolled<kGroup - 1>([&](int r) CAFFE_INLINE {
    const LaneSwap swap(r + 1);
    unrolled<kPixels>([&](int i)
                          CAFFE_INLINE { sums[i] = hn::Add(sums[i], swap(others[r + 1][i])); });
  });
}

// kPixels of a run, from `first` on. Fewer pixels take more vectors, to hide the latency.
template <int kGroup, int kPixels>
HWY_NOINLINE void gather(const Line& given, const TapRun& run, Index first) {
  constexpr int kWidest = kGroup > 1 ? 1 : kPixels > 3 ? 2 : 4;
  const Line line = given;  // vector stores may alias anything but a local
  const Index step = run.target_step;
  const float* source = line.source + first * run.source_step;
  float* target = line.target + run.target + first * step;
  const auto block = [&](auto vectors, Index vector, Index last_lanes) CAFFE_INLINE {
    constexpr int kVectors = vectors;
    const Index c = vector * kLanes;
    line.prefetcher.step();
    Vector sums[kPixels * kVectors];
    sum_taps<kGroup, kPixels, kVectors>(
        run, source + c, line.weights + vector * line.vector_weights, line.vector_weights, sums);
    float* corner = hide_from_optimizer(target + c);
    const auto place = [&](int i) CAFFE_INLINE {
      return corner + i / kVectors * step + i % kVectors * kLanes;
    };
    apply_stages<kVectors>(line.stages, sums, c, place);
    unrolled<kPixels * kVectors>([&](int i) CAFFE_INLINE { store(sums[i], place(i), last_lanes); });
  };
  Index vector = 0;
  for (; kWidest > 1 && (vector + kWidest) * kLanes <= line.channels; vector += kWidest)
    block(Constant<kWidest>(), vector, kLanes);
  for (; vector * kLanes < line.channels; ++vector)
    block(Constant<1>(), vector, line.channels - vector * kLanes);
}

constexpr int block_pixels(Index group) {
  return group == 1 ? 6 : static_cast<int>(min<Index>(4, (kLanes == 16 ? 24 : 12) / group));
}

template <int kGroup = kWidestGroup>
void gather_run(const Line& line, const TapRun& run, Index group) {
  if constexpr (kGroup > 1) {
    if (group < kGroup) return gather_run<kGroup / 2>(line, run, group);
  }
  for_even_blocks<block_pixels(kGroup)>(
      run.count, [&](auto size, Index first) { gather<kGroup, size>(line, run, first); });
}

template <int kTaps, int kStride, int kPixels>
HWY_NOINLINE void stencil_block(const Line& line, std::span<const StencilRow> rows,
                                const ops::Window& w, Index first) {
  const Index channels = line.channels;
  const Stencil<kTaps, kStride, kPixels, false> stencil(first, w.pad, w.input, channels);
  const float* weights = line.weights;
  for (Index c = 0; c < channels; c += kLanes, weights += line.vector_weights) {
    line.prefetcher.step();
    Vector sums[kPixels];
    unrolled<kPixels>([&](int i) CAFFE_INLINE { sums[i] = splat(0); });
    for (const StencilRow& row : rows) stencil.convolve(row.source + c, weights + row.taps, sums);
    float* corner = hide_from_optimizer(line.target + first * channels + c);
    const Index step = hide_from_optimizer(channels);
    const auto place = [&](int i) CAFFE_INLINE { return corner + i * step; };
    apply_stages<1>(line.stages, sums, c, place);
    store_each(sums, Walk(corner, channels), channels - c);
  }
}

template <int kTaps, int kStride>
void stencil_row(const Line& line, std::span<const StencilRow> rows, const ops::Window& w) {
  for_even_blocks<kStencilPixels>(w.output, [&](auto size, Index first) {
    stencil_block<kTaps, kStride, size>(line, rows, w, first);
  });
}

class DepthwiseConvolution {
 public:
  DepthwiseConvolution(const ConvArgs& args, Workers& workers)
      : args_(args),
        g_(args.geometry),
        workers_(workers),
        from_(args.source_view()),
        to_(args.target_view()),
        order_(g_),
        weights_(packed_in_lanes(args, workers.scratch())),
        rows_(args.source, from_, args.prologue, g_.rows.extent(), workers.threads(),
              workers.scratch()),
        lines_(to_.images * to_.rows),
        grain_(workers.threads_for(kSlowness * g_.taps() * order_.width * g_.y().count()) == 1
                   ? lines_
                   : workers.even_grain(lines_, divide_up(kTaskPixels, to_.columns))),
        tail_(args, divide_up(lines_, grain_), workers.scratch()),
        stages_(tail_.stages() != nullptr ? *tail_.stages() : Stages()) {}

  void run() const {
    if (args_.transposed || !suits_stencil(g_)) return run_by_tables();
    run_stencil();
  }

 private:
  // The prologue and the gradient's sums prefetch what they read themselves.
  void prefetch_after(Index line, Prefetcher& prefetcher) const {
    if (fits_in_cache(from_.count() + to_.count())) return;
    const Index lead = args_.transposed ? 1 : g_.rows.extent() - 1 - g_.rows.pad;
    if (args_.prologue.empty()) prefetcher.add(stream_of(args_.source, from_, lead), line, lines_);
    const auto& sums = args_.tail.gradient_sums;
    for (const float* tensor : tail_.tensors()) {
      if (!sums || tensor != sums->gradient.x) prefetcher.add(stream_of(tensor, to_), line, lines_);
    }
  }

  // Calls `compute(image, row, target, prefetcher, thread)` for each row of the target.
  template <class Compute>
  void for_lines(Index block, const Compute& compute) const {
    // A row that is to be placed in a wider image is computed in the cache first.
    const Index pitch = args_.placed_view().channels;
    const Slabs dense(workers_.scratch(), args_.tail.placement ? workers_.threads() : 0,
                      to_.columns * to_.channels);
    const PrologueKernel copy({}, to_.channels, workers_.scratch());
    workers_.for_each(divide_up(lines_, grain_), [&](Index task, int thread) {
      for (Index line = task * grain_; line < min(lines_, (task + 1) * grain_); ++line) {
        Prefetcher prefetcher(divide_up(to_.columns * divide_up(to_.channels, kLanes), block));
        prefetch_after(line, prefetcher);
        float* placed = args_.target + line * to_.columns * pitch;
        float* target = args_.tail.placement ? dense[thread] : placed;
        compute(line / to_.rows, line % to_.rows, target, prefetcher, thread);
        if (target != placed) copy(target, to_.channels, placed, pitch, to_.columns);
        tail_.gather(task, target, to_.columns);
      }
    });
    tail_.finish();
  }

  void run_by_tables() const {
    const TapRuns runs(workers_.scratch(), g_, args_.transposed, order_.tap_stride(),
                       workers_.threads());
    for_lines(Index{block_pixels(order_.width)} *
                  (order_.width == 1 && to_.channels >= 2 * kLanes ? 2 : 1),
              [&](Index image, Index row, auto* target, Prefetcher& prefetcher, int thread) {
                const Line line{rows_.base(thread),
                                weights_,
                                target,
                                to_.channels,
                                order_.taps * order_.tap_stride(),
                                stages_,
                                prefetcher};
                runs.for_row(
                    row, thread,
                    [&](Index source_row) { return rows_.offset(image, source_row, thread); },
                    [&](const TapRun& run) { gather_run(line, run, order_.width); });
              });
  }

  void run_stencil() const {
    const auto compute =
        for_stencil(g_.columns, [](auto taps, auto stride) { return &stencil_row<taps, stride>; });
    for_lines(kStencilPixels, [&](Index image, Index row, auto* target, Prefetcher& prefetcher,
                                  int thread) {
      std::array<StencilRow, kTallestStencil> rows{};
      std::size_t count = 0;
      for (Index tap = 0; tap < g_.rows.kernel; ++tap) {
        const Index at = g_.rows.source(row, tap);
        if (g_.rows.inside(at))
          rows.at(count++) = {rows_.base(thread) + rows_.offset(image, at, thread),
                              tap * g_.columns.kernel * kLanes};
      }
      compute({nullptr, weights_, target, to_.channels, order_.taps * kLanes, stages_, prefetcher},
              std::span(rows).first(count), g_.columns);
    });
  }

  const ConvArgs& args_;
  const ops::ConvolutionGeometry& g_;
  Workers& workers_;
  ImageView from_, to_;
  LaneOrder order_;
  const float* weights_;
  SourceRows rows_;
  Index lines_, grain_;
  TailKernel tail_;
  Stages stages_;
};

bool convolve_depthwise(const ConvArgs& args, Workers& workers) {
  if (!has_narrow_groups(args.geometry)) return false;
  DepthwiseConvolution(args, workers).run();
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
