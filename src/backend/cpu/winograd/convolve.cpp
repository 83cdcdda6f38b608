// Convolution by Winograd's method: for 3x3, under a quarter of the multiplications.
//
// Tiles are transformed to the Winograd domain, with vectors running along the channels. At each
// point of a transformed tile, the convolution is one GEMM, (tiles x sources) by (sources x
// targets), and the result is transformed back. The transposed convolution is the same, with the
// filter rotated by 180 degrees.
#include "backend/cpu/kernels.hpp"
#include "backend/cpu/winograd/blocking.hpp"
#include "backend/cpu/winograd/whole_filter.hpp"

namespace caffe::cpu {
namespace winograd {
namespace {

class Convolution {
 public:
  Convolution(const ConvArgs& args, const Tiling& tiling, Index rows, Index parts, Workers& workers)
      : args_(args),
        tiling_(tiling),
        workers_(workers),
        scratch_(workers.scratch()),
        slices_{args.geometry.groups, args.group_sources(), args.group_targets(),
                kernel_.width_for(args.group_targets())},
        in_(scratch_, tiling, rows, args.source_view().channels, Phases::of_source(args)),
        out_(scratch_, tiling, rows, args.target_view().channels, Phases::of_target(args)),
        tail_(args, parts, scratch_),
        to_winograd_(scratch_, tiling, &LineTransforms::input, args.source, args.source_view(),
                     Margin::of_source(args), in_, workers.threads(), args.prologue),
        from_winograd_(scratch_, tiling, args, tail_, out_, workers.threads()),
        channels_(in_.channel_offsets(scratch_, slices_.sources)) {}

  // Transforms the whole filter first. Each block of tiles then stays in cache from its input
  // transform to its output transform.
  void by_blocks(const Blocks& blocks) {
    const Index points = tiling_.points();
    const PackedMatrices weights = whole_filter();
    const Slabs ins(scratch_, workers_.threads(), in_.floats);
    const Slabs outs(scratch_, workers_.threads(), out_.floats);
    workers_.for_each(blocks.count(), [&](Index number, int thread) {
      const Blocks::Block block = blocks[number];
      blocks.for_strips(block, [&](Index strip, Index row) {
        to_winograd_(strip, ins[thread] + row * in_.row_stride, thread);
      });
      Prefetcher prefetcher(products() *
                            kernel_.tiles(block.tiles, slices_.targets, slices_.groups));
      prefetcher.add(
          stream_of(args_.source, args_.source_view(), tiling_.rows.reach() * in_.phases.rows),
          number, blocks.count());
      for (const float* tensor : tail_.tensors())
        prefetcher.add(stream_of(tensor, args_.target_view()), number, blocks.count());
      for (Index point = 0; point < points; ++point)
        multiply(point, block.tiles, ins[thread], weights, outs[thread],
                 is_memory_bound(args_.geometry) ? &prefetcher : nullptr);
      blocks.for_strips(block, [&](Index strip, Index row) {
        from_winograd_(strip, outs[thread] + row * out_.row_stride, number, thread);
      });
    });
    tail_.finish();
  }

  // Transforms all tiles first. The filter then goes through the cache once, piece by piece.
  void by_pieces() {
    float* in = scratch_.take(in_.floats);
    float* out = scratch_.take(out_.floats);
    workers_.for_each(tiling_.strips(), [&](Index strip, int thread) {
      to_winograd_(strip, in + tiling_.first_tile(strip) * in_.row_stride, thread);
    });
    args_.packed != nullptr ? multiply_by_points(in, out) : multiply_by_slices(in, out);
    workers_.for_each(tiling_.strips(), [&](Index strip, int thread) {
      from_winograd_(strip, out + tiling_.first_tile(strip) * out_.row_stride, strip, thread);
    });
    tail_.finish();
  }

 private:
  // For a filter that is kept transformed, and so is read in order.
  void multiply_by_points(const float* in, float* out) {
    const PackedMatrices weights = whole_filter();
    workers_.for_each(tiling_.points(), [&](Index point, int /*thread*/) {
      multiply(point, tiling_.tiles(), in, weights, out, nullptr);
    });
  }

  // Each slice of the filter is used as soon as it is transformed.
  void multiply_by_slices(const float* in, float* out) {
    const FilterTransform filter_transform(scratch_, args_.geometry, tiling_, slices_.width,
                                           workers_.threads());
    const PackedMatrices layout = filter_layout(args_, tiling_, 1, slices_.width);
    const Slabs slabs(scratch_, workers_.threads(), layout.floats());
    workers_.for_each(slices_.count(), [&](Index number, int thread) {
      const Patch slice = slices_[number];
      PackedMatrices weights = layout;
      weights.place(slabs[thread]);
      for (Index i = 0; i < slices_.patches(); ++i) {
        const Patch p = slices_.patch(slice, i);
        filter_transform.transform(args_, p, weights.at(0, p.first_source, 0),
                                   filter_strides(args_, weights, 1), thread);
      }
      for (Index i = 0; i < products(); ++i) {
        kernel_.multiply(product(i, tiling_.tiles(), in + slice.group * slices_.sources, weights[i],
                                 out + slice.group * slices_.targets + slice.first_target,
                                 slice.targets));
      }
    });
  }

  void multiply(Index point, Index tiles, const float* in, const PackedMatrices& whole, float* out,
                Prefetcher* prefetcher) const {
    for (Index i = point * out_.phases.count(); i < (point + 1) * out_.phases.count(); ++i) {
      GemmArgs p = product(i, tiles, in, whole[i * slices_.groups], out, slices_.targets);
      p.groups = {slices_.groups, slices_.sources, whole.stride(), slices_.targets};
      p.next_b = whole[(i + 1) % products() * slices_.groups].first;
      p.prefetcher = prefetcher;
      kernel_.multiply(p);
    }
  }

  PackedMatrices whole_filter() {
    return packed_filter(args_, {Packing::kWinograd, tiling_.rows.tile, tiling_.columns.tile},
                         filter_layout(args_, tiling_), scratch_, [&](const PackedMatrices& to) {
                           transform_filter(args_, tiling_, to, workers_);
                         });
  }

  // A group has a product for each [point][target phase].
  Index products() const { return tiling_.points() * out_.phases.count(); }

  GemmArgs product(Index number, Index tiles, const float* in, const Panels& weights, float* out,
                   Index targets) const {
    const Index point = number / out_.phases.count();
    return {.rows = tiles,
            .columns = targets,
            .depth = in_.phases.count() * slices_.sources,
            .a = in + point * in_.point_stride,
            .a_rows = in_.row_offsets,
            .a_depths = channels_,
            .b = weights,
            .c = out + point * out_.point_stride + out_.phase_offset(number % out_.phases.count()),
            .c_rows = out_.row_offsets};
  }

  const ConvArgs& args_;
  const Tiling& tiling_;
  Workers& workers_;
  Scratch& scratch_;
  GemmMicrokernel kernel_ = gemm_microkernel();
  Slices slices_;
  TileLayout in_, out_;
  TailKernel tail_;
  ToWinogradDomain to_winograd_;
  FromWinogradDomain from_winograd_;
  const Index* channels_;
};

bool convolve(const ConvArgs& args, const Device& device, Workers& workers) {
  const ops::ConvolutionGeometry& g = args.geometry;
  const std::optional<Tiling> tiling = Tiling::choose(g, pass_of(args));
  if (!tiling || !(tiling->beats_direct(g, pass_of(args)) || device.avoids_kernels("direct")))
    return false;
  if (images_are_smaller(g, *tiling, 1)) {
    Convolution(args, *tiling, tiling->tiles(), tiling->strips(), workers).by_pieces();
    return true;
  }
  // Small blocks stay in cache. If the filter does not, large blocks amortize the cost of loading
  // it.
  const Blocks blocks(
      *tiling, g.outputs * g.group_inputs() * Phases::of_x(g).count() > Index{64} * 64 ? 48 : 24,
      workers.threads());
  Convolution(args, *tiling, blocks.max_tiles(), blocks.count(), workers).by_blocks(blocks);
  return true;
}

}  // namespace
}  // namespace winograd

void install_winograd(Device& device, Workers& workers) {
  offer_convolution(device, workers, [&device](const ConvArgs& args, Workers& threads) {
    return winograd::convolve(args, device, threads);
  });
}

}  // namespace caffe::cpu
