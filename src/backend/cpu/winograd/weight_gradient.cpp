// The weight gradient by Winograd's method. Both images are transformed. At each point of the
// Winograd domain, (inputs x tiles) by (tiles x outputs) is summed over all tiles, and that sum is
// transformed back once.
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/winograd/blocking.hpp"
#include "backend/cpu/winograd/whole_filter.hpp"

namespace caffe::cpu {
namespace winograd {
namespace {

constexpr Index kBlockTiles = 48;
constexpr Index kSliceWidth = 64;

class WeightGradient {
 public:
  WeightGradient(const GradientArgs& op, const Tiling& tiling, Index rows, Workers& workers)
      : op_(op),
        g_(op.geometry),
        tiling_(tiling),
        workers_(workers),
        scratch_(workers.scratch()),
        x_(scratch_, tiling, rows, g_.inputs, Phases::of_x(g_)),
        dy_(scratch_, tiling, rows, g_.outputs),
        from_x_(scratch_, tiling, &LineTransforms::input, op.x, g_.x(),
                {g_.rows.pad, g_.columns.pad}, x_, workers.threads(), op.prologue),
        from_dy_(scratch_, tiling, &LineTransforms::output_gradient, op.dy, g_.y(), {0, 0}, dy_,
                 workers.threads()),
        inputs_(x_.phases.count() * g_.group_inputs()),
        channels_(x_.channel_offsets(scratch_, g_.group_inputs())) {}

  // Each partition of the blocks accumulates its own gradient for the whole filter.
  void by_blocks(const Blocks& blocks) {
    const Index partitions = workers_.partitions(blocks.count());
    const TileLayout sum(scratch_, tiling_, inputs_, g_.outputs);
    const Slabs xs(scratch_, partitions, x_.floats);
    const Slabs dys(scratch_, partitions, dy_.floats);
    const Slabs sums(scratch_, partitions, sum.floats);
    const BiasSums bias(op_, blocks.count(), scratch_);
    workers_.for_partitions(blocks.count(), [&](Index partition, Index number, bool first) {
      const Blocks::Block block = blocks[number];
      blocks.for_strips(block, [&](Index strip, Index row) {
        transform(strip, row, xs[partition], dys[partition], static_cast<int>(partition));
        gather(bias, number, strip);
      });
      Prefetcher prefetcher(tiling_.points() *
                            kernel_.tiles(inputs_, g_.group_outputs(), g_.groups));
      prefetcher.add(stream_of(op_.x, g_.x(), g_.rows.extent() - g_.rows.stride), number,
                     blocks.count());
      prefetcher.add(stream_of(op_.dy, g_.y()), number, blocks.count());
      for (Index point = 0; point < tiling_.points(); ++point) {
        GemmArgs p = product(point, block.tiles, xs[partition], dys[partition], g_.group_outputs(),
                             sum, sums[partition]);
        p.accumulate = !first;
        p.groups = {g_.groups, g_.group_inputs(), g_.group_outputs(), g_.group_outputs()};
        if (is_memory_bound(g_)) p.prefetcher = &prefetcher;
        kernel_.multiply(p);
      }
    });
    add_filter_gradient(sums, partitions, sum, tiling_, op_, workers_);
    bias.finish();
  }

  // Transforms all tiles first. Each slice of the gradient is then summed and transformed back.
  void by_slices() {
    float* x = scratch_.take(x_.floats);
    float* dy = scratch_.take(dy_.floats);
    const BiasSums bias(op_, tiling_.strips(), scratch_);
    workers_.for_each(tiling_.strips(), [&](Index strip, int thread) {
      transform(strip, tiling_.first_tile(strip), x, dy, thread);
      gather(bias, strip, strip);
    });
    bias.finish();

    const Slices slices{g_.groups, g_.group_inputs(), g_.group_outputs(),
                        min(g_.group_outputs(), kSliceWidth)};
    const TileLayout sum(scratch_, tiling_, inputs_, slices.width);
    const Slabs sums(scratch_, workers_.threads(), sum.floats);
    const FilterTransform filter_transform(scratch_, g_, tiling_, sum.row_stride,
                                           workers_.threads());
    workers_.for_each(slices.count(), [&](Index number, int thread) {
      const Patch slice = slices[number];
      for (Index point = 0; point < tiling_.points(); ++point) {
        kernel_.multiply(product(point, tiling_.tiles(), x + slice.group * slices.sources,
                                 dy + slice.group * slices.targets + slice.first_target,
                                 slice.targets, sum, sums[thread]));
      }
      for (Index i = 0; i < slices.patches(); ++i) {
        const Patch p = slices.patch(slice, i);
        filter_transform.add_gradient(sums[thread] + p.first_source * sum.row_stride,
                                      {sum.point_stride, slices.sources * sum.row_stride}, p, op_,
                                      thread);
      }
    });
  }

 private:
  void transform(Index strip, Index row, float* x, float* dy, int thread) const {
    from_x_(strip, x + row * x_.row_stride, thread);
    from_dy_(strip, dy + row * dy_.row_stride, thread);
  }

  void gather(const BiasSums& bias, Index part, Index strip) const {
    const Strip at = tiling_.strip(strip);
    const Index end = min(g_.rows.output, at.row + tiling_.rows.period());
    for (Index row = at.row; row < end; row += g_.rows.dilation)
      bias.gather(part, op_.dy + g_.y().offset(at.image, 0, row, at.column), at.columns);
  }

  GemmArgs product(Index point, Index tiles, const float* x, const float* dy, Index outputs,
                   const TileLayout& layout, float* sum) const {
    return {.rows = inputs_,
            .columns = outputs,
            .depth = tiles,
            .a = x + point * x_.point_stride,
            .a_rows = channels_,
            .a_depths = x_.row_offsets,
            .b = kernel_.in_place(dy + point * dy_.point_stride, dy_.row_stride),
            .c = sum + point * layout.point_stride,
            .c_rows = layout.row_offsets};
  }

  const GradientArgs& op_;
  const ops::ConvolutionGeometry& g_;
  const Tiling& tiling_;
  Workers& workers_;
  Scratch& scratch_;
  GemmMicrokernel kernel_ = gemm_microkernel();
  TileLayout x_, dy_;
  ToWinogradDomain from_x_, from_dy_;
  Index inputs_;  // of a group, in all phases
  const Index* channels_;
};

bool weight_gradient(const GradientArgs& op, const Device& device, Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  const std::optional<Tiling> tiling = Tiling::choose(g, Pass::kWeightGradient);
  if (!tiling ||
      !(tiling->beats_direct(g, Pass::kWeightGradient) || device.avoids_kernels("direct")))
    return false;
  if (images_are_smaller(g, *tiling, workers.threads())) {
    WeightGradient(op, *tiling, tiling->tiles(), workers).by_slices();
    return true;
  }
  const Blocks blocks(*tiling, kBlockTiles, workers.threads());
  WeightGradient(op, *tiling, blocks.max_tiles(), workers).by_blocks(blocks);
  return true;
}

}  // namespace
}  // namespace winograd

void install_winograd_weight_gradient(Device& device, Workers& workers) {
  offer_weight_gradient(device, workers, [&device](const GradientArgs& op, Workers& threads) {
    return winograd::weight_gradient(op, device, threads);
  });
}

}  // namespace caffe::cpu
