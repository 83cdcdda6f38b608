// The direct weight gradient: taps are the rows of the product, and pixels its depth.
//
// A task sums one slice of the outputs over one partition of the bands. More partitions mean more
// partial sums, and more slices mean more trips through x.
#include <algorithm>

#include "backend/cpu/direct/bands.hpp"
#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/tail_kernel.hpp"

namespace caffe::cpu {
namespace direct {
namespace {

constexpr Index kBandPixels = 192;

Index count_gradient_slices(const ops::ConvolutionGeometry& g, Index most, Index threads) {
  const auto traffic = [&](Index slices) {
    return slices * g.x().count() + 4 * (threads / slices) * g.weights().count();
  };
  Index best = 1;
  for (Index slices = 2; slices <= min(most, threads); ++slices) {
    if (threads % slices == 0 && traffic(slices) < traffic(best)) best = slices;
  }
  return best;
}

bool weight_gradient(const GradientArgs& op, Workers& workers) {
  if (!is_ordinary(op.geometry)) return false;
  const ops::ConvolutionGeometry g = flattened(op.geometry);
  Scratch& scratch = workers.scratch();
  const GemmMicrokernel kernel = gemm_microkernel();
  const Index inputs = g.group_inputs();
  const Index outputs = g.group_outputs();
  const Index slices = count_gradient_slices(g, Slice::most(g.groups, outputs, kernel.panel_width),
                                             workers.threads());
  // Each step of the depth reads another pixel, so their pitch must suit the cache.
  const Bands bands(g, false, op.prologue,
                    {kBandPixels, workers.threads() / slices, g.inputs % 64 == 0}, scratch);
  const Index partitions = min(bands.count(), workers.threads() / slices);

  const Index rows = g.taps() * inputs;
  const Index* taps = bands.tap_offsets(scratch, inputs).table;
  const Index* pixels = bands.window_offsets(scratch);
  const PackedMatrices sums(scratch, kernel, partitions * g.groups, rows, outputs);
  const Index* sum_rows = multiples(scratch, rows, sums.width());
  const Slabs xs(scratch, partitions * slices, bands.floats());
  // So must that of dy, which is packed if there are enough rows to repay that.
  const bool packs = g.outputs >= 64 && rows >= 16;
  const PackedMatrices dys(scratch, kernel, packs ? partitions * g.groups : 0, bands.max_pixels(),
                           outputs);
  const BiasSums bias(op, bands.count(), scratch);
  const auto dy_offset = [&](Index number) {
    if (number >= bands.count()) return g.y().count();
    return g.y().offset(bands[number].image, 0, bands[number].first_step, 0);
  };

  workers.for_each(partitions * slices, [&](Index task, int /*thread*/) {
    const Index partition = task / slices;
    const Slice slice = Slice::of(task % slices, slices, g.groups, outputs, kernel.panel_width);
    const Index matrix = partition * g.groups + slice.first_group;
    const Index first = partition * bands.count() / partitions;
    for (Index number = first; number < (partition + 1) * bands.count() / partitions; ++number) {
      const Index depth = (dy_offset(number + 1) - dy_offset(number)) / g.outputs;
      const float* dy = op.dy + dy_offset(number);
      if (number % slices == task % slices) bias.gather(number, dy, depth);
      dy += slice.first_group * outputs + slice.first_target;
      for (Index group = 0; packs && group < slice.groups; ++group) {
        kernel.pack(dy + group * outputs, g.outputs, depth, slice.targets,
                    dys.at(matrix + group, 0, slice.first_target), dys.width(), dys.panel_stride());
      }
      Prefetcher prefetcher(kernel.tiles(rows, slice.targets, slice.groups));
      bands.prefetch(op.x, number + 1, prefetcher);
      prefetcher.add(op.dy, dy_offset(number + 1), dy_offset(number + 2));
      kernel.multiply(
          {.rows = rows,
           .columns = slice.targets,
           .depth = depth,
           .a = bands.fetch(op.x, bands[number], xs[task]) + slice.first_group * inputs,
           .a_rows = taps,
           .a_depths = pixels,
           .b = packs ? dys.from(matrix, 0, slice.first_target) : kernel.in_place(dy, g.outputs),
           .c = sums.at(matrix, 0, slice.first_target),
           .c_rows = sum_rows,
           .accumulate = number > first,
           .c_panel_stride = sums.panel_stride(),
           .groups = {slice.groups, inputs, packs ? dys.stride() : outputs, sums.stride()},
           .prefetcher = &prefetcher});
    }
  });
  add_filter_sums(sums, partitions, op, workers);
  bias.finish();
  return true;
}

}  // namespace
}  // namespace direct

void install_direct_weight_gradient(Device& device, Workers& workers) {
  offer_weight_gradient(device, workers, direct::weight_gradient);
}

}  // namespace caffe::cpu
