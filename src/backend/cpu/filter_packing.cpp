#include "backend/cpu/filter_packing.hpp"

#include <algorithm>

#include "backend/cpu/transpose.hpp"
#include "core/packed_weights.hpp"

namespace caffe::cpu {
namespace {

// Calls `visit(first, count, rows)` for runs of the [source][tap] pairs of a patch, where
// `rows(j)` is the packed row of pair `first + j`.
template <class Visit>
void for_runs(const PackedPatch& packed, Index sources, Index taps, const Visit& visit) {
  constexpr Index kRun = 64;
  std::array<float*, kRun> rows;
  float* source = packed.first;
  Index tap = 0;
  for (Index first = 0; first < sources * taps; first += kRun) {
    const Index count = min(kRun, sources * taps - first);
    for (Index j = 0; j < count; ++j) {
      rows[j] = source + packed.taps[tap];
      if (++tap < taps) continue;
      tap = 0;
      source += packed.pitch;
    }
    visit(first, count, [&rows](Index j) { return rows[j]; });
  }
}

}  // namespace

void pack_patch(const ConvArgs& args, const Patch& patch, const PackedPatch& to) {
  const Index taps = args.geometry.taps();
  const Index source_stride = args.source_stride();
  const Index target_stride = args.target_stride();
  const float* corner = args.group_weights(patch.group) + patch.first_source * source_stride +
                        patch.first_target * target_stride;
  if (!args.transposed) {
    return for_runs(to, patch.sources, taps, [&](Index first, Index count, const auto& rows) {
      transpose(patch.targets, count, rows_of(corner + first, target_stride), rows);
    });
  }
  for (Index source = 0; source < patch.sources; ++source, corner += source_stride) {
    float* row = to.first + source * to.pitch;
    transpose(patch.targets, taps, rows_of(corner, taps),
              [&](Index tap) { return row + to.taps[tap]; });
  }
}

void add_patch(const PackedPatch& from, const Patch& patch, const ops::ConvolutionGeometry& g,
               float* gradient) {
  const Index stride = g.group_inputs() * g.taps();
  float* corner = gradient + (patch.group * g.group_outputs() + patch.first_target) * stride +
                  patch.first_source * g.taps();
  for_runs(from, patch.sources, g.taps(), [&](Index first, Index count, const auto& rows) {
    for (Index target = 0; target < patch.targets; target += 4) {  // few rows at a time, in order
      transpose<true>(
          count, min<Index>(4, patch.targets - target), [&](Index j) { return rows(j) + target; },
          rows_of(corner + target * stride + first, stride));
    }
  });
}

void pack_filter(const ConvArgs& args, const Index* taps, const PackedMatrices& to,
                 Workers& workers) {
  const ops::ConvolutionGeometry& g = args.geometry;
  const GemmMicrokernel kernel = gemm_microkernel();
  const Index sources = args.group_sources();
  const Index targets = args.group_targets();
  const Index width = to.width();
  // A task reads a few stored rows, each from its beginning to its end.
  const Index height = args.transposed ? kCacheLineFloats : sources;
  const Index length = args.transposed ? targets : width;
  const Index per_group = divide_up(sources, height) * divide_up(targets, length);
  workers.for_each(g.groups * per_group, [&](Index task, int /*thread*/) {
    const Index group = task / per_group;
    const Index source = args.transposed ? task % per_group * height : 0;
    const Index first = args.transposed ? 0 : task % per_group * width;
    const Index rows = min(height, sources - source);
    if (args.transposed && g.taps() == 1) {
      return kernel.pack(args.group_weights(group) + source * targets, targets, rows, targets,
                         to.at(group, source, 0), width, to.panel_stride());
    }
    for (Index target = first; target < min(targets, first + length); target += width)
      pack_patch(args, {group, source, rows, target, min(width, targets - target)},
                 {to.at(group, source, target), taps, width});
  });
}

void add_filter_sums(const PackedMatrices& sums, Index partitions, const GradientArgs& op,
                     Workers& workers) {
  const ops::ConvolutionGeometry& g = op.geometry;
  const Index width = sums.width();
  const Index panels = divide_up(g.group_outputs(), width);
  const Index floats = g.taps() * g.group_inputs() * width;
  const Index* taps = multiples(workers.scratch(), g.taps(), g.group_inputs() * width);
  workers.for_each(g.groups * panels, [&](Index task, int /*thread*/) {
    const Index group = task / panels;
    const Index first = task % panels * width;
    float* total = sums.at(group, 0, first);
    for (Index partition = 1; partition < partitions; ++partition) {
      const float* part = sums.at(partition * g.groups + group, 0, first);
      for (Index i = 0; i < floats; ++i) total[i] += part[i];
    }
    add_patch({total, taps, width},
              {group, 0, g.group_inputs(), first, min(width, g.group_outputs() - first)}, g,
              op.gradient);
  });
}

float* packed_filter(const ConvArgs& args, const Packing& packing, Index floats, Scratch& scratch,
                     const std::function<void(float*)>& pack) {
  if (args.packed != nullptr) {
    // Layers that share weights may use them differently.
    const ops::ConvolutionGeometry& g = args.geometry;
    const ops::Window& r = g.rows;
    const ops::Window& c = g.columns;
    const PackedWeights::Key key{packing.kernel,
                                 packing.tile_rows,
                                 packing.tile_columns,
                                 gemm_microkernel().lanes,  //
                                 args.transposed ? 1 : 0,
                                 g.groups,
                                 g.inputs,
                                 g.outputs,  //
                                 r.kernel,
                                 r.stride,
                                 r.pad,
                                 r.dilation,  //
                                 c.kernel,
                                 c.stride,
                                 c.pad,
                                 c.dilation};
    const Buffer kept = args.packed->find_or_pack(key, [&] {
      Buffer form = allocate_aligned(floats * sizeof(float));
      pack(static_cast<float*>(form.get()));
      return form;
    });
    scratch.keep(kept);
    if (kept) return static_cast<float*>(kept.get());
  }
  float* form = scratch.take(floats);
  pack(form);
  return form;
}

}  // namespace caffe::cpu
