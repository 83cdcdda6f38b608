#include "backend/cpu/winograd/filter_transform.hpp"

namespace caffe::cpu::winograd {

FilterTransform::FilterTransform(Scratch& scratch, const Tiling& tiling, Index pitch, int threads)
    : down_(tiling.rows.transforms()),
      across_(tiling.columns.transforms()),
      height_(tiling.rows.taps),
      width_(tiling.columns.taps),
      taps_(height_ * width_),
      pitch_(pitch),
      line_(conflict_free_stride(kPatchSources * pitch)),
      slabs_(scratch, threads, (taps_ + width_ * tiling.rows.side()) * line_),
      tap_offsets_(scratch.tabulate(taps_, [&](Index i) { return i * line_; })),
      rotated_offsets_(scratch.tabulate(taps_, [&](Index i) { return (taps_ - 1 - i) * line_; })) {}

void FilterTransform::transform(const ConvArgs& args, const Patch& patch, float* transformed,
                                Index point_stride, int thread) const {
  pack_patch(args, patch,
             {tap(thread, 0), args.transposed ? rotated_offsets_ : tap_offsets_, pitch_});
  Lines lines{.width = patch.sources * pitch_};
  for (Index column = 0; column < width_; ++column) {
    for (Index j = 0; j < height_; ++j) lines.from[j] = tap(thread, width_ * j + column);
    for (Index i = 0; i < down_.filter.outputs; ++i) lines.to[i] = half(thread, i, column);
    down_.filter.apply(lines);
  }
  const Index side = across_.filter.outputs;
  for (Index row = 0; row < down_.filter.outputs; ++row) {
    for (Index j = 0; j < width_; ++j) lines.from[j] = half(thread, row, j);
    for (Index i = 0; i < side; ++i) lines.to[i] = transformed + (row * side + i) * point_stride;
    across_.filter.apply(lines);
  }
}

void FilterTransform::add_gradient(const float* transformed, Index point_stride, const Patch& patch,
                                   const ops::ConvolutionWeightGradient& op, int thread) const {
  Lines lines{.width = patch.sources * pitch_};
  const Index side = across_.filter_gradient.inputs;
  for (Index row = 0; row < down_.filter_gradient.inputs; ++row) {
    for (Index j = 0; j < side; ++j) lines.from[j] = transformed + (row * side + j) * point_stride;
    for (Index i = 0; i < width_; ++i) lines.to[i] = half(thread, row, i);
    across_.filter_gradient.apply(lines);
  }
  for (Index column = 0; column < width_; ++column) {
    for (Index j = 0; j < down_.filter_gradient.inputs; ++j)
      lines.from[j] = half(thread, j, column);
    for (Index i = 0; i < height_; ++i) lines.to[i] = tap(thread, width_ * i + column);
    down_.filter_gradient.apply(lines);
  }
  add_patch({tap(thread, 0), tap_offsets_, pitch_}, patch, op.geometry, op.gradient);
}

}  // namespace caffe::cpu::winograd
