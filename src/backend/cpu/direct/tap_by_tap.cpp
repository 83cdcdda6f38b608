// Convolution as one product for each tap, over only the pixels at which that tap is inside the
// image. It is for windows that lie mostly in the padding, such as those of DeepLab's ASPP.
#include <algorithm>
#include <optional>

#include "backend/cpu/direct/bands.hpp"
#include "backend/cpu/direct/zero_skipping.hpp"
#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/tail_kernel.hpp"

namespace caffe::cpu {
namespace direct {
namespace {

// With a larger share of the taps inside the image, Winograd's method is faster.
constexpr double kLargestShareInside = 0.45;
constexpr Index kFewestChannels = 16;
constexpr Index kGradientDepth = 192;

// Along one axis: through a tap, `count` targets from `target` on read as many sources.
struct Overlap {
  Overlap(const ops::Window& w, Index tap, bool transposed) {
    const Index shift = (tap * w.dilation - w.pad) * (transposed ? -1 : 1);
    count = max<Index>(0, w.input - std::abs(shift));
    source = count > 0 ? max<Index>(0, shift) : 0;
    target = count > 0 ? max<Index>(0, -shift) : 0;
  }

  Index count, source, target;
};

// The image keeps its size, so the centre tap reaches every pixel.
bool suits(const ops::ConvolutionGeometry& g) {
  double share = 1;
  for (const ops::Window& w : {g.rows, g.columns}) {
    if (w.stride != 1 || w.kernel % 2 == 0 || 2 * w.pad + 1 != w.extent() || w.output != w.input)
      return false;
    Index inside = 0;
    for (Index tap = 0; tap < w.kernel; ++tap) inside += Overlap(w, tap, false).count;
    share *= static_cast<double>(inside) / static_cast<double>(w.kernel * w.input);
  }
  return share <= kLargestShareInside && g.groups == 1 &&
         min(g.inputs, g.outputs) >= kFewestChannels;
}

// The pixels that one tap connects.
struct Tap {
  Tap(const ops::ConvolutionGeometry& g, Index number, bool transposed)
      : rows(g.rows, number / g.columns.kernel, transposed),
        columns(g.columns, number % g.columns.kernel, transposed),
        first_source(rows.source * g.columns.input + columns.source),
        first_target(rows.target * g.columns.input + columns.target) {}

  Index per_image() const { return rows.count * columns.count; }
  // From the first of them to each, with `pitch` floats to a pixel.
  const Index* offsets(const ops::ConvolutionGeometry& g, Index pitch, Scratch& scratch) const {
    const Index line = g.columns.input * pitch;
    return scratch.offsets({g.images, rows.count, columns.count},
                           {g.rows.input * line, line, pitch});
  }

  Overlap rows, columns;
  Index first_source, first_target;  // in pixels
};

// The source after its prologue, with `pitch` floats to a pixel.
const float* prepared(const float* source, const ImageView& view, const ops::Prologue& prologue,
                      Index pitch, Workers& workers) {
  if (prologue.empty() && pitch == view.channels) return source;
  const PrologueKernel load(prologue, view.channels, workers.scratch());
  float* copy = workers.scratch().take(view.count() / view.channels * pitch);
  workers.for_each(view.images * view.rows, [&](Index line, int /*thread*/) {
    const Index first = line * view.columns;
    load(source + first * view.channels, view.channels, copy + first * pitch, pitch, view.columns);
  });
  return copy;
}

void convolve(const ConvArgs& args, bool may_skip, Workers& workers) {
  const ops::ConvolutionGeometry& g = args.geometry;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const Index sources = args.group_sources();
  const Index targets = args.group_targets();
  const Index pitch = args.placed_view().channels;
  const Index pixels = g.rows.input * g.columns.input;
  const PackedMatrices weights = packed_filter(
      args, {Packing::kDirect}, PackedMatrices(kernel, 1, g.taps() * sources, targets), scratch,
      [&](const PackedMatrices& to) {
        pack_filter(args, multiples(scratch, g.taps(), sources * to.width()), to, workers);
      });
  const float* source = prepared(args.source, args.source_view(), args.prologue, sources, workers);
  const Index* channels = multiples(scratch, sources, 1);
  struct Product {
    Index number;
    Tap tap;
    const Index *sources, *targets;
  };
  // The centre comes last, and applies the stages.
  const Product* products = scratch.tabulate(g.taps(), [&](Index i) {
    const Index number = (i + g.taps() / 2 + 1) % g.taps();
    const Tap tap(g, number, args.transposed);
    return Product{number, tap, tap.offsets(g, sources, scratch), tap.offsets(g, pitch, scratch)};
  });
  const TailKernel tail(args, g.images, scratch);
  const auto skipping =
      may_skip ? std::optional(ZeroSkipping(scratch, workers.threads())) : std::nullopt;

  // The weights are large, so the columns are shared out before the images.
  const Index unit = may_skip ? ZeroSkipping::width() : kernel.panel_width;
  const auto slices = min<Index>(workers.threads(), Slice::most(1, targets, unit));
  const Index parts = min(g.images, divide_up(workers.threads(), slices));
  workers.for_each(parts * slices, [&](Index task, int thread) {
    const Slice slice = Slice::of(task % slices, slices, 1, targets, unit);
    const Index first = task / slices * g.images / parts;
    const Index end = (task / slices + 1) * g.images / parts;
    float* corner = args.target + slice.first_target;
    for (Index pixel = first * pixels; pixel < end * pixels; ++pixel)
      std::fill_n(corner + pixel * pitch, slice.targets, 0.0F);
    for (const Product& each : std::span(products, g.taps())) {
      const Index count = each.tap.per_image();
      if (count == 0) continue;
      const GemmArgs p{.rows = (end - first) * count,
                       .columns = slice.targets,
                       .depth = sources,
                       .a = source + each.tap.first_source * sources,
                       .a_rows = each.sources + first * count,
                       .a_depths = channels,
                       .b = weights.from(0, each.number * sources, slice.first_target),
                       .c = corner + each.tap.first_target * pitch,
                       .c_rows = each.targets + first * count,
                       .accumulate = true,
                       .stages = each.number == g.taps() / 2 ? tail.stages() : nullptr,
                       .first_channel = slice.first_target};
      skipping ? skipping->multiply(p, sources, thread) : kernel.multiply(p);
    }
  });
  if (tail.gathers()) {
    workers.for_each(g.images, [&](Index image, int /*thread*/) {
      tail.gather(image, args.target + image * pixels * pitch, pixels);
    });
  }
  tail.finish();
}

bool weight_gradient_by_taps(const GradientArgs& op, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  if (!suits(g)) return false;
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  // Each step of the depth reads another pixel, so their pitch must suit the cache.
  const Index pitch = conflict_free_stride(g.inputs);
  const float* x = prepared(op.x, g.x(), op.prologue, pitch, workers);
  const PackedMatrices sums(scratch, kernel, 1, g.taps() * g.inputs, g.outputs);
  const Index* channels = multiples(scratch, g.inputs, 1);
  const Index* sum_rows = multiples(scratch, g.inputs, sums.width());
  struct Pixels {
    const Index *x, *dy;
  };
  const Pixels* tables = scratch.tabulate(g.taps(), [&](Index number) {
    const Tap tap(g, number, false);
    return Pixels{tap.offsets(g, pitch, scratch), tap.offsets(g, g.outputs, scratch)};
  });
  const PackedMatrices dys(scratch, kernel, workers.threads(), kGradientDepth, g.outputs);

  const auto slices = min<Index>(workers.threads(), Slice::most(1, g.outputs, kernel.panel_width));
  workers.for_each(slices * g.taps(), [&](Index task, int thread) {
    const Index number = task % g.taps();
    const Tap tap(g, number, false);
    const Slice slice = Slice::of(task / g.taps(), slices, 1, g.outputs, kernel.panel_width);
    const float* dy = op.dy + tap.first_target * g.outputs + slice.first_target;
    const Index count = g.images * tap.per_image();
    const auto blocks = max<Index>(1, divide_up(count, kGradientDepth));  // none still writes zeros
    for (Index block = 0; block < blocks; ++block) {
      const Index first = block * count / blocks;
      const Index depth = (block + 1) * count / blocks - first;
      for (Index k = 0; k < depth; ++k) {
        kernel.pack(dy + tables[number].dy[first + k], 0, 1, slice.targets,
                    dys.at(thread, k, slice.first_target), dys.width(), dys.panel_stride());
      }
      kernel.multiply({.rows = g.inputs,
                       .columns = slice.targets,
                       .depth = depth,
                       .a = x + tap.first_source * pitch,
                       .a_rows = channels,
                       .a_depths = tables[number].x + first,
                       .b = dys.from(thread, 0, slice.first_target),
                       .c = sums.at(0, number * g.inputs, slice.first_target),
                       .c_rows = sum_rows,
                       .accumulate = block > 0,
                       .c_panel_stride = sums.panel_stride()});
    }
  });
  add_filter_sums(sums, 1, op, workers);
  BiasSums::add_all(op, workers);
  return true;
}

}  // namespace
}  // namespace direct

void install_tap_by_tap(Device& device, Workers& workers) {
  offer_convolution(device, workers, [&device](const ConvArgs& args, Workers& threads) {
    if (!direct::suits(args.geometry)) return false;
    direct::convolve(args, ZeroSkipping::suits(args, device), threads);
    return true;
  });
  offer_weight_gradient(device, workers, direct::weight_gradient_by_taps);
}

}  // namespace caffe::cpu
