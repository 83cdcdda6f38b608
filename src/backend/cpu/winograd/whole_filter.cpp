#include "backend/cpu/winograd/whole_filter.hpp"

#include "backend/cpu/winograd/blocking.hpp"

namespace caffe::cpu::winograd {

PackedMatrices filter_layout(const ConvArgs& args, const Tiling& tiling, Index groups,
                             Index targets) {
  return {gemm_microkernel(), tiling.points() * Phases::of_target(args).count() * groups,
          Phases::of_source(args).count() * args.group_sources(), targets};
}

FilterTransform::Strides filter_strides(const ConvArgs& args, const PackedMatrices& layout,
                                        Index groups) {
  return {Phases::of_target(args).count() * groups * layout.stride(),
          args.transposed ? groups * layout.stride() : args.group_sources() * layout.width()};
}

void transform_filter(const ConvArgs& args, const Tiling& tiling, const PackedMatrices& weights,
                      Workers& workers) {
  const Slices slices{args.geometry.groups, args.group_sources(), args.group_targets(),
                      weights.width()};
  const FilterTransform filter_transform(workers.scratch(), args.geometry, tiling, slices.width,
                                         workers.threads());
  workers.for_each(slices.count() * slices.patches(), [&](Index task, int thread) {
    const Patch p = slices.patch(slices[task / slices.patches()], task % slices.patches());
    filter_transform.transform(args, p, weights.at(p.group, p.first_source, p.first_target),
                               filter_strides(args, weights, slices.groups), thread);
  });
}

void add_filter_gradient(const Slabs& sums, Index partitions, const TileLayout& layout,
                         const Tiling& tiling, const ops::ConvolutionWeightGradient& op,
                         Workers& workers) {
  workers.for_ranges(layout.floats, 16384,
                     [&](Index begin, Index end) { sums.add_to_first(partitions, begin, end); });
  const Slices whole{1, op.geometry.group_inputs(), op.geometry.outputs, op.geometry.outputs};
  const FilterTransform filter_transform(workers.scratch(), op.geometry, tiling, layout.row_stride,
                                         workers.threads());
  workers.for_each(whole.patches(), [&](Index number, int thread) {
    const Patch p = whole.patch(whole[0], number);
    filter_transform.add_gradient(sums[0] + p.first_source * layout.row_stride,
                                  {layout.point_stride, whole.sources * layout.row_stride}, p, op,
                                  thread);
  });
}

}  // namespace caffe::cpu::winograd
