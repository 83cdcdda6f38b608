// Layer normalization of contiguous rows. A row is read from memory once, and is then in the cache.
#include "ops/layer_norm.hpp"

#include <algorithm>

#include "backend/cpu/kernels.hpp"
#include "backend/cpu/prologue_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/layer_norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTaskFloats = 16384;

// The mean of `terms(i)` over a row, which is summed in floats within short pieces.
template <class Terms>
HWY_INLINE float mean_of(Index size, const Terms& terms) {
  constexpr Index kPiece = 1024;
  double total = 0;
  for (Index i = 0; i < size;) {
    const Index end = min(size, i + kPiece);
    Vector even = splat(0);
    Vector odd = splat(0);
    for (; i + 2 * kLanes <= end; i += 2 * kLanes) {
      even = hn::Add(even, terms(i));
      odd = hn::Add(odd, terms(i + kLanes));
    }
    for (; i < end; i += kLanes)
      even = hn::Add(even, hn::IfThenElseZero(hn::FirstN(kFloats, end - i), terms(i)));
    total += hn::GetLane(hn::SumOfLanes(kFloats, hn::Add(even, odd)));
  }
  return static_cast<float>(total) / static_cast<float>(size);
}

bool normalize(const ops::LayerNorm& op, Workers& workers) {
  const auto [rows, size, inner] = op.input.view;
  if (inner != 1) return false;
  const ops::Affine affine =
      completed({.scale = op.gamma, .shift = op.beta}, size, workers.scratch());
  workers.for_ranges(rows, divide_up(kTaskFloats, size), [&, n = size](Index begin, Index end) {
    const float* gamma = affine.scale;
    const float* beta = affine.shift;
    for (Index row = begin; row < end; ++row) {
      const float* x = op.input.x + row * n;
      float* y = op.y + row * n;
      const float mean = mean_of(n, [x](Index i) CAFFE_INLINE { return stream(x + i); });
      const auto centered = [=](Index i) CAFFE_INLINE { return hn::Sub(load(x + i), splat(mean)); };
      const float variance =
          mean_of(n, [=](Index i) CAFFE_INLINE { return hn::Mul(centered(i), centered(i)); });
      const float inverse = 1 / std::sqrt(variance + op.eps);
      op.input.mean[row] = mean;
      op.input.inverse_deviation[row] = inverse;
      for (Index i = 0; i < n; i += kLanes) {
        const Vector normalized = hn::Mul(centered(i), splat(inverse));
        store(hn::MulAdd(normalized, load(gamma + i), load(beta + i)), y + i, n - i);
      }
    }
  });
  return true;
}

// Adds a row's terms to the sums for gamma and beta, and stores its gradient if that is wanted.
HWY_INLINE void backward_row(const ops::LayerNormBackward& op, Index row, const float* gamma,
                             float* dgamma, float* dbeta) {
  const ops::Standardized& input = op.parameters.input;
  const Index size = input.view.size;
  const float* dy = op.parameters.dy + row * size;
  const Vector inverse = splat(input.inverse_deviation[row]);
  const auto normalized =
      [=, x = input.x + row * size, mean = input.mean[row]](Index i)
          CAFFE_INLINE { return hn::Mul(hn::Sub(stream(x + i), splat(mean)), inverse); };
  for (Index i = 0; i < size; i += kLanes) {
    const Vector d = stream(dy + i);
    store(hn::MulAdd(d, normalized(i), load(dgamma + i)), dgamma + i);
    store(hn::Add(d, load(dbeta + i)), dbeta + i);
  }
  if (op.dx == nullptr) return;
  const auto scaled = [=](Index i) CAFFE_INLINE { return hn::Mul(load(dy + i), load(gamma + i)); };
  const Vector level = splat(mean_of(size, scaled));
  const Vector trend =
      splat(mean_of(size, [=](Index i) CAFFE_INLINE { return hn::Mul(scaled(i), normalized(i)); }));
  float* dx = op.dx + row * size;
  for (Index i = 0; i < size; i += kLanes) {
    const Vector explained = hn::MulAdd(normalized(i), trend, level);
    store(hn::Mul(hn::Sub(scaled(i), explained), inverse), dx + i, size - i);
  }
}

bool backward(const ops::LayerNormBackward& op, Workers& workers) {
  const AxisView view = op.parameters.input.view;
  if (view.inner != 1) return false;
  const float* gamma = or_constant(op.gamma, 1, view.size, workers.scratch());
  const auto grain = max<Index>(32, kTaskFloats / view.size);
  const Index tasks = divide_up(view.outer, grain);
  const Index pitch = round_up(view.size, kLanes);
  const Slabs sums(workers.scratch(), tasks, 2 * pitch);
  workers.for_ranges(view.outer, grain, [&](Index begin, Index end) {
    float* own = sums[begin / grain];
    std::fill_n(own, 2 * pitch, 0.0F);
    for (Index row = begin; row < end; ++row) backward_row(op, row, gamma, own, own + pitch);
  });
  auto* totals = workers.scratch().tabulate(view.size, [](Index /*c*/) { return ops::SumPair{}; });
  for (Index task = 0; task < tasks; ++task) {
    for (Index c = 0; c < view.size; ++c) totals[c] += {sums[task][c], sums[task][pitch + c]};
  }
  for (Index c = 0; c < view.size; ++c) op.parameters.finish(c, totals[c]);
  return true;
}

void offer_layer_norm(Device* device, Workers* workers) {
  offer(*device, *workers, normalize);
  offer(*device, *workers, backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_layer_norm);

void install_layer_norm(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_layer_norm)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
