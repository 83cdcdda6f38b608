// Direct convolution and its transpose: pixels are the rows of the product, and taps its depth.
#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "backend/cpu/direct/bands.hpp"
#include "backend/cpu/direct/zero_skipping.hpp"
#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/tail_kernel.hpp"

namespace caffe::cpu {
namespace direct {
namespace {

// A band's source and target, and those of the next band, share the L2 cache.
constexpr Index kBandFloats = 24576;
// Fewer pixels than this do not repay a trip through the weights.
constexpr Index kFewPixels = 96;
constexpr Index kFewestPixels = 12;

class Convolution {
 public:
  Convolution(const ConvArgs& args, bool may_skip, Workers& workers)
      : args_(args),
        g_(args.geometry),
        workers_(workers),
        scratch_(workers.scratch()),
        skipping_(may_skip ? std::optional(ZeroSkipping(scratch_, workers.threads()))
                           : std::nullopt),
        slice_unit_(may_skip ? ZeroSkipping::width() : kernel_.panel_width),
        target_(args.placed_view()),
        bands_(g_, args.transposed, args.prologue, wishes(), scratch_),
        tail_(args, bands_.count(), scratch_),
        phases_(tabulate_phases()),
        weights_(kernel_, g_.groups, g_.taps() * args.group_sources(), args.group_targets()) {}

  void run() {
    weights_ = packed_filter(args_, {Packing::kDirect}, weights_, scratch_,
                             [&](const PackedMatrices& to) { pack(to); });
    const Index slices = count_slices();
    const bool streams = !fits_in_cache(bands_.view.count() + target_.count());
    const Slabs buffers(scratch_, workers_.threads(), bands_.floats());
    // A thread's next task is usually another slice of the same band.
    struct alignas(kCacheLine) Fetched {
      Index band = -1;
      const float* source = nullptr;
    };
    Fetched* fetched = scratch_.tabulate(workers_.threads(), [](Index) { return Fetched(); });
    workers_.for_each(bands_.count() * slices, [&](Index task, int thread) {
      const Index band = task / slices;
      if (fetched[thread].band != band)
        fetched[thread] = {band, bands_.fetch(args_.source, bands_[band], buffers[thread])};
      multiply(band, fetched[thread].source,
               Slice::of(task % slices, slices, g_.groups, args_.group_targets(), slice_unit_),
               slices == 1 && streams, thread);
      if (slices == 1) gather(band);
    });
    if (slices > 1 && tail_.gathers())
      workers_.for_each(bands_.count(), [&](Index band, int /*thread*/) { gather(band); });
    tail_.finish();
  }

 private:
  // Everything about one phase that is the same for all bands.
  struct Phase {
    Index row, column, first_depth;
    Bands::TapOffsets taps;
    const Index *windows, *targets;
  };

  Index useful_threads() const {
    return workers_.threads_for(g_.weights().count() * (g_.y().count() / g_.outputs));
  }
  Index phase_count() const { return args_.transposed ? g_.rows.stride * g_.columns.stride : 1; }

  Bands::Wishes wishes() const {
    const Index steps = divide_up(target_.count() / target_.channels, phase_count());
    const Index floats = (args_.source_view().count() + args_.target_view().count()) / steps;
    const Index threads = useful_threads();
    // Small weights are cheap to go through again for each band.
    const Index few = g_.weights().count() > kBandFloats ? kFewPixels : kFewPixels / 4;
    // If there are too few columns to share out, the pixels have to be, however few they are.
    const Index slices = Slice::most(g_.groups, args_.group_targets(), slice_unit_);
    const Index forced = slices < 2 * threads && slices % threads != 0
                             ? min(threads / std::gcd(slices, threads), steps / kFewestPixels)
                             : 1;
    return {.pixels = std::clamp(kBandFloats / max<Index>(floats, 1), 2 * few, 8 * kFewPixels),
            .multiple = std::clamp<Index>(max(steps / few, forced), 1, threads),
            .copied = false};
  }

  // With few bands, the columns are shared out too.
  Index count_slices() const {
    const Index threads = useful_threads();
    if (threads == 1) return 1;
    // Several tasks to a thread even out their speeds, but each slice has to list the nonzeros
    // again.
    const Index tasks = (skipping_ ? 1 : 4) * threads;
    return min(divide_up(tasks, bands_.count()),
               Slice::most(g_.groups, args_.group_targets(), slice_unit_));
  }

  std::span<const Phase> tabulate_phases() {
    const Index down = bands_.rows.phases;
    const Index across = bands_.columns.phases;
    const Index line = target_.columns * target_.channels;
    Index depth = 0;
    const Phase* phases = scratch_.tabulate(phase_count(), [&](Index i) {
      const Index row = i / across;
      const Index column = i % across;
      const Bands::TapOffsets taps =
          bands_.tap_offsets(scratch_, args_.group_sources(), row, column);
      return Phase{row,
                   column,
                   std::exchange(depth, depth + taps.count),
                   taps,
                   bands_.window_offsets(scratch_, row, column),
                   bands_.tabulate(scratch_, row, column, target_.rows * line, down * line,
                                   across * target_.channels)};
    });
    return {phases, phases + phase_count()};
  }

  // Each tap belongs to one phase, so one matrix holds all phases, one after another.
  void pack(const PackedMatrices& to) const {
    const Index sources = args_.group_sources();
    const Index width = to.width();
    auto* taps = scratch_.take<Index>(g_.taps());
    Index next = 0;
    for (const Phase& phase : phases_) {
      const AxisMapping::Taps down = bands_.rows.taps(phase.row);
      const AxisMapping::Taps across = bands_.columns.taps(phase.column);
      for (Index y = 0; y < down.count; ++y) {
        for (Index x = 0; x < across.count; ++x, next += sources * width)
          taps[(down.first + y * down.step) * g_.columns.kernel + across.first + x * across.step] =
              next;
      }
    }
    pack_filter(args_, taps, to, workers_);
  }

  // Where a band begins in the target, which is also where the one before it ends.
  Index target_offset(Index number) const {
    if (number >= bands_.count()) return target_.count();
    const Bands::Band band = bands_[number];
    return target_.offset(band.image, 0, band.first_step * bands_.rows.phases, 0);
  }

  void multiply(Index number, const float* source, const Slice& slice, bool prefetches,
                int thread) const {
    const Bands::Band band = bands_[number];
    const Index sources = args_.group_sources();
    const Index targets = args_.group_targets();
    Prefetcher prefetcher(std::ssize(phases_) *
                          kernel_.tiles(bands_.max_pixels(), targets, g_.groups));
    if (prefetches) {
      bands_.prefetch(args_.source, number + 1, prefetcher);
      for (const float* tensor : tail_.tensors())
        prefetcher.add(tensor, target_offset(number + 1), target_offset(number + 2));
    }
    const Index channel = slice.first_group * targets + slice.first_target;
    float* corner = args_.target + target_offset(number) + channel;
    for (const Phase& phase : phases_) {
      const GemmArgs p{
          .rows = band.images * bands_.height(band, phase.row) * bands_.columns.steps(phase.column),
          .columns = slice.targets,
          .depth = phase.taps.count,
          .a = source + phase.taps.first + slice.first_group * sources,
          .a_rows = phase.windows,
          .a_depths = phase.taps.table,
          .b = weights_.from(slice.first_group, phase.first_depth, slice.first_target),
          .c = corner + target_.offset(0, 0, phase.row, phase.column),
          .c_rows = phase.targets,
          .groups = {slice.groups, sources, weights_.stride(), targets},
          .prefetcher = prefetches ? &prefetcher : nullptr,
          .stages = tail_.stages(),
          .first_channel = channel};
      skipping_ ? skipping_->multiply(p, sources, thread) : kernel_.multiply(p);
    }
  }

  void gather(Index band) const {
    if (!tail_.gathers()) return;
    const Index begin = target_offset(band);
    tail_.gather(band, args_.target + begin, (target_offset(band + 1) - begin) / target_.channels);
  }

  const ConvArgs& args_;
  const ops::ConvolutionGeometry& g_;
  Workers& workers_;
  Scratch& scratch_;
  GemmMicrokernel kernel_ = gemm_microkernel();
  std::optional<ZeroSkipping> skipping_;
  Index slice_unit_;
  ImageView target_;
  Bands bands_;
  TailKernel tail_;
  std::span<const Phase> phases_;
  PackedMatrices weights_;
};

}  // namespace
}  // namespace direct

void install_direct_convolution(Device& device, Workers& workers) {
  offer_convolution(device, workers, [&device](ConvArgs args, Workers& threads) {
    if (!direct::is_ordinary(args.geometry)) return false;
    args.geometry = direct::flattened(args.geometry);
    direct::Convolution(args, ZeroSkipping::suits(args, device), threads).run();
    return true;
  });
}

}  // namespace caffe::cpu
