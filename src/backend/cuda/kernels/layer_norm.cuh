// Layer normalization of contiguous rows, with a warp for each. Only the first loop over a row
// reads from beyond the multiprocessor's cache.
#pragma once

#include "backend/cuda/kernels/kernel.cuh"
#include "core/device.hpp"
#include "ops/layer_norm.hpp"

namespace caffe::cuda {

/// The mean of `term(c)` over a row. The whole warp must call it.
template <class Term>
CAFFE_DEVICE float row_mean(int size, const Term& term) {
  float sum = 0;
  for (int c = thread_index() % kWarp; c < size; c += kWarp) sum += term(c);
  return warp_sum(sum) / static_cast<float>(size);
}

struct NormalizeRows : RowWarps<ops::LayerNorm> {
  CAFFE_DEVICE void operator()(Shared& /*none*/) const {
    const ops::LayerNorm local = *op;
    const int row = own_row();
    if (row >= local.input.view.outer) return;
    const auto size = static_cast<int>(local.input.view.size);
    const ConstFloats x = local.input.x.from(Index{row} * size);
    const Floats y = local.y.from(Index{row} * size);
    const float mean = row_mean(size, [&](int c) { return x[c]; });
    const float variance = row_mean(size, [&](int c) { return (x[c] - mean) * (x[c] - mean); });
    const float inverse = 1 / sqrtf(variance + local.eps);
    for (int c = lane(); c < size; c += kWarp)
      y[c] = (x[c] - mean) * inverse * optional(local.gamma, c, 1) + optional(local.beta, c, 0);
    if (lane() != 0) return;
    local.input.mean[row] = mean;
    local.input.inverse_deviation[row] = inverse;
  }
};

struct NormalizeRowsBackward : RowWarps<ops::LayerNormBackward> {
  CAFFE_DEVICE void operator()(Shared& /*none*/) const {
    const ops::LayerNormBackward local = *op;
    const ops::Standardized& input = local.parameters.input;
    const int row = own_row();
    if (row >= input.view.outer) return;
    const auto size = static_cast<int>(input.view.size);
    const ConstFloats x = input.x.from(Index{row} * size);
    const ConstFloats dy = local.parameters.dy.from(Index{row} * size);
    const Floats dx = local.dx.from(Index{row} * size);
    const float mean = input.mean[row];
    const float inverse = input.inverse_deviation[row];
    const auto normalized = [&](int c) { return (x[c] - mean) * inverse; };
    const auto scaled = [&](int c) { return dy[c] * optional(local.gamma, c, 1); };
    const float level = row_mean(size, scaled);
    const float trend = row_mean(size, [&](int c) { return scaled(c) * normalized(c); });
    for (int c = lane(); c < size; c += kWarp)
      dx[c] = inverse * (scaled(c) - level - normalized(c) * trend);
  }
};

inline void install_layer_norm(Device& device, Queue& queue) {
  const auto suits = [](const AxisView& view) {
    constexpr Index kLongestRow = 16384;  // a longer one deserves more than a warp
    return view.inner == 1 && view.size <= kLongestRow && fits_32_bits(view.outer);
  };
  device.prefer<ops::LayerNorm>([&queue, suits](const ops::LayerNorm& op) {
    return suits(op.input.view) && enqueue_row_warps<NormalizeRows>(queue, op, op.input.view.outer);
  });
  device.prefer<ops::LayerNormBackward>([&device, &queue, suits](const ops::LayerNormBackward& op) {
    const AxisView& view = op.parameters.input.view;
    if (op.dx == nullptr || !suits(view)) return false;
    if (op.parameters.wanted()) device.run(op.parameters);
    return enqueue_row_warps<NormalizeRowsBackward>(queue, op, view.outer);
  });
}

}  // namespace caffe::cuda
