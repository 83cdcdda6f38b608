#include "backend/cpu/winograd/filter_transform.hpp"

namespace caffe::cpu::winograd {
namespace {

// Gives `work` the number of taps as a compile-time constant, so that the loop over them unrolls.
template <class Work>
void with_square_of(Index taps, const Work& work) {
  taps == 3 ? work(std::integral_constant<Index, 9>()) : work(std::integral_constant<Index, 16>());
}

}  // namespace

FilterTransform::FilterTransform(Scratch& scratch, const Tiling& tiling, Index pitch, int threads)
    : down_(tiling.rows.transforms()),
      across_(tiling.columns.transforms()),
      taps_(tiling.rows.taps),
      pitch_(pitch),
      line_(conflict_free_stride(Patch::kMaxSources * pitch)),
      slabs_(scratch, threads, taps_ * (taps_ + tiling.rows.side()) * line_) {}

void FilterTransform::transform(const ConvArgs& args, const Patch& patch, float* transformed,
                                Index point_stride, int thread) const {
  const Index source_stride = args.source_stride();
  const Index target_stride = args.target_stride();
  const float* corner = args.group_weights(patch.group) + patch.first_source * source_stride +
                        patch.first_target * target_stride;
  float* taps = tap(thread, args.transposed ? taps_ * taps_ - 1 : 0);
  const Index tap_step = args.transposed ? -line_ : line_;
  with_square_of(taps_, [&](auto square) {
    for (Index target = 0; target < patch.targets; ++target) {
      for (Index source = 0; source < patch.sources; ++source) {
        const float* weights = corner + source * source_stride + target * target_stride;
        for (Index k = 0; k < square; ++k)
          taps[k * tap_step + source * pitch_ + target] = weights[k];
      }
    }
  });

  Lines lines{.width = patch.sources * pitch_};
  for (Index column = 0; column < taps_; ++column) {
    for (Index j = 0; j < taps_; ++j) lines.from[j] = tap(thread, taps_ * j + column);
    for (Index i = 0; i < down_.filter.outputs; ++i) lines.to[i] = half(thread, i, column);
    down_.filter.apply(lines);
  }
  const Index side = across_.filter.outputs;
  for (Index row = 0; row < down_.filter.outputs; ++row) {
    for (Index j = 0; j < taps_; ++j) lines.from[j] = half(thread, row, j);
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
    for (Index i = 0; i < taps_; ++i) lines.to[i] = half(thread, row, i);
    across_.filter_gradient.apply(lines);
  }
  for (Index column = 0; column < taps_; ++column) {
    for (Index j = 0; j < down_.filter_gradient.inputs; ++j)
      lines.from[j] = half(thread, j, column);
    for (Index i = 0; i < taps_; ++i) lines.to[i] = tap(thread, taps_ * i + column);
    down_.filter_gradient.apply(lines);
  }

  const Index inputs = op.geometry.group_inputs();
  const Index first_output = patch.group * op.geometry.group_outputs() + patch.first_target;
  const float* taps = tap(thread, 0);
  with_square_of(taps_, [&](auto square) {
    for (Index target = 0; target < patch.targets; ++target) {
      float* gradient =
          op.gradient + ((first_output + target) * inputs + patch.first_source) * square;
      for (Index source = 0; source < patch.sources; ++source) {
        for (Index k = 0; k < square; ++k)
          *gradient++ += taps[k * line_ + source * pitch_ + target];
      }
    }
  });
}

}  // namespace caffe::cpu::winograd
