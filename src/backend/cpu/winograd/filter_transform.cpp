#include "backend/cpu/winograd/filter_transform.hpp"

#include <algorithm>

namespace caffe::cpu::winograd {

FilterTransform::FilterTransform(Scratch& scratch, const ops::ConvolutionGeometry& g,
                                 const Tiling& tiling, Index pitch, int threads)
    : down_(tiling.rows.transforms()),
      across_(tiling.columns.transforms()),
      height_(tiling.rows.taps),
      width_(tiling.columns.taps),
      phases_(Phases::of_x(g).count()),
      pitch_(pitch),
      line_(conflict_free_stride(kPatchSources * pitch)),
      slabs_(scratch, threads, (phases_ * height_ + tiling.rows.side()) * width_ * line_),
      tap_offsets_(locate_taps(scratch, g, false)),
      rotated_offsets_(locate_taps(scratch, g, true)) {
  // Unless the stride divides the filter, some phases lack their last tap.
  for (int thread = 0; thread < threads && g.taps() < phases_ * height_ * width_; ++thread)
    std::fill(slabs_[thread], half(thread, 0, 0), 0.0F);
}

const Index* FilterTransform::locate_taps(Scratch& scratch, const ops::ConvolutionGeometry& g,
                                          bool rotated) const {
  const Index taps = height_ * width_;
  return scratch.tabulate(g.taps(), [&](Index i) {
    const Index row = i / g.columns.kernel;
    const Index column = i % g.columns.kernel;
    const Index phase = row % g.rows.stride * g.columns.stride + column % g.columns.stride;
    const Index number = row / g.rows.stride * width_ + column / g.columns.stride;
    return (phase * taps + (rotated ? taps - 1 - number : number)) * line_;
  });
}

void FilterTransform::transform(const ConvArgs& args, const Patch& patch, float* transformed,
                                Strides strides, int thread) const {
  pack_patch(args, patch,
             {slabs_[thread], args.transposed ? rotated_offsets_ : tap_offsets_, pitch_});
  Lines lines{.width = patch.sources * pitch_};
  const Index side = across_.filter.outputs;
  for (Index phase = 0; phase < phases_; ++phase, transformed += strides.phase) {
    for (Index column = 0; column < width_; ++column) {
      for (Index j = 0; j < height_; ++j) lines.from[j] = tap(thread, phase, j, column);
      for (Index i = 0; i < down_.filter.outputs; ++i) lines.to[i] = half(thread, i, column);
      down_.filter.apply(lines);
    }
    for (Index row = 0; row < down_.filter.outputs; ++row) {
      for (Index j = 0; j < width_; ++j) lines.from[j] = half(thread, row, j);
      for (Index i = 0; i < side; ++i) lines.to[i] = transformed + (row * side + i) * strides.point;
      across_.filter.apply(lines);
    }
  }
}

void FilterTransform::add_gradient(const float* transformed, Strides strides, const Patch& patch,
                                   const ops::ConvolutionWeightGradient& op, int thread) const {
  Lines lines{.width = patch.sources * pitch_};
  const Index side = across_.filter_gradient.inputs;
  for (Index phase = 0; phase < phases_; ++phase, transformed += strides.phase) {
    for (Index row = 0; row < down_.filter_gradient.inputs; ++row) {
      for (Index j = 0; j < side; ++j)
        lines.from[j] = transformed + (row * side + j) * strides.point;
      for (Index i = 0; i < width_; ++i) lines.to[i] = half(thread, row, i);
      across_.filter_gradient.apply(lines);
    }
    for (Index column = 0; column < width_; ++column) {
      for (Index j = 0; j < down_.filter_gradient.inputs; ++j)
        lines.from[j] = half(thread, j, column);
      for (Index i = 0; i < height_; ++i) lines.to[i] = tap(thread, phase, i, column);
      down_.filter_gradient.apply(lines);
    }
  }
  add_patch({slabs_[thread], tap_offsets_, pitch_}, patch, op.geometry, op.gradient);
}

}  // namespace caffe::cpu::winograd
