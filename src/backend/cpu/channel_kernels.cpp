// BatchNorm, Scale, Bias, PReLU and their like. These are memory-bound, so each reads its tensor
// once, in order.
#include "backend/cpu/kernels.hpp"
#include "ops/batch_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/channel_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/channel_loop-inl.hpp"
#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

// The coefficients of an ops::Affine, as a loop's tables.
struct Coefficients {
  Coefficients(const ChannelLoop& loop, const ops::Affine& affine)
      : center(loop.repeat(affine.center, 0)),
        scale(loop.repeat(affine.scale, 1)),
        shift(loop.repeat(affine.shift, 0)) {}

  Vector centered(const float* x, Index j) const { return hn::Sub(stream(x), load(center + j)); }
  Vector finish(Vector centered, Index j) const {
    return hn::MulAdd(centered, load(scale + j), load(shift + j));
  }
  // Fills whole vectors.
  void apply(const float* x, Index j, Index count, float* to) const {
    for (Index k = 0; k < count; k += kLanes) store(finish(centered(x + k, j + k), j + k), to + k);
  }

  const float* center;
  const float* scale;
  const float* shift;
};

bool affine(const ops::ChannelAffine& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.affine);
  const float* slopes = op.slopes != nullptr ? loop.repeat(op.slopes, 0) : nullptr;
  const auto with_residual = [op](Index i, Index /*j*/, Vector y) {
    if (op.residual == nullptr) return y;
    const Vector sum = hn::Add(y, stream(op.residual + i));
    return leak_unless_positive(sum, sum, op.sum_slope);
  };
  if (op.activation.is_curve()) {
    loop.map(op.y, with_residual, [k, op](Index i, Index j, Index count, float* y) {
      k.apply(op.x + i, j, count, y);
      apply_curve(op.activation.curve, y, y, round_up(count, kLanes));
    });
    return true;
  }
  loop.map(op.y, [k, slopes, op, with_residual](Index i, Index j) {
    const Vector z = k.finish(k.centered(op.x + i, j), j);
    return with_residual(i, j,
                         slopes != nullptr ? leak_unless_positive(z, z, load(slopes + j))
                                           : activated(z, op.activation));
  });
  return true;
}

bool scale_by_ratio(const ops::ScaleByRatio& op, Workers& workers) {
  ChannelLoop({op.count, 1, 1}, workers)
      .map(op.y, [x = op.x, factor = op.sign * *op.numerator / *op.denominator](
                     Index i, Index /*j*/) { return hn::Mul(stream(x + i), splat(factor)); });
  return true;
}

bool sum(const ops::ChannelSum& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  ChannelLoop(op.view, workers)
      .reduce(
          [a = op.a, b = op.b](Index i, Index /*j*/) {
            return VectorPair{b != nullptr ? hn::Mul(stream(a + i), stream(b + i)) : stream(a + i),
                              splat(0)};
          },
          [&](Index c, const ops::SumPair& total) { op.finish(c, total.first); });
  return true;
}

bool leak(const ops::LeakByChannel& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  const ChannelLoop loop(op.view, workers);
  loop.map(op.y, [sign = op.sign, values = op.value, slopes = loop.repeat(op.slopes, 0)](Index i,
                                                                                         Index j) {
    return leak_unless_positive(stream(sign + i), stream(values + i), load(slopes + j));
  });
  return true;
}

bool slope_gradient(const ops::SlopeGradient& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  ChannelLoop(op.view, workers)
      .reduce(
          [x = op.x, dy = op.dy](Index i, Index /*j*/) {
            return VectorPair{hn::Mul(stream(dy + i), hn::Min(splat(0), stream(x + i))), splat(0)};
          },
          [&](Index c, const ops::SumPair& total) { op.finish(c, total.first); });
  return true;
}

bool moments(const ops::ChannelMoments& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  const ChannelLoop loop(op.view, workers);
  loop.reduce(
      [x = op.x, pivot = loop.repeat([&](Index c) { return op.pivot(c); })](Index i, Index j) {
        const Vector difference = hn::Sub(stream(x + i), load(pivot + j));
        return VectorPair{difference, hn::Mul(difference, difference)};
      },
      [&](Index c, const ops::SumPair& total) { op.finish(c, total); });
  return true;
}

// Calls `use(read)`, or `use(read, stage)` for a curve. `read` gives the centered input, and the
// gradient propagated back through the activation.
template <class Use>
void with_gradient(const Coefficients& k, const ops::NormalizedGradient& g, const Use& use) {
  if (!g.activation.is_curve()) {
    return use([k, g](Index i, Index j) {
      const Vector centered = k.centered(g.x + i, j);
      return VectorPair{centered,
                        before_activation(k.finish(centered, j), stream(g.dy + i), g.activation)};
    });
  }
  use(
      [k, x = g.x](Index i, Index j, Vector gradient) {
        return VectorPair{hn::Sub(load(x + i), load(k.center + j)), gradient};
      },
      [k, g](Index i, Index j, Index count, float* gradients) {
        k.apply(g.x + i, j, count, gradients);
        undo_curve(g.activation.curve, gradients, g.dy + i, gradients, round_up(count, kLanes));
      });
}

bool gradient_sums(const ops::NormalizedGradientSums& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.gradient.affine);
  with_gradient(k, op.gradient, [&](const auto& read, const auto&... stage) {
    const auto terms = [read](Index i, Index j, auto... staged) {
      const auto [centered, gradient] = read(i, j, staged...);
      return VectorPair{gradient, hn::Mul(gradient, centered)};
    };
    loop.reduce(
        terms, [&](Index c, const ops::SumPair& total) { op.finish(c, total); }, stage...);
  });
  return true;
}

bool backward(const ops::BatchNormBackward& op, Workers& workers) {
  if (!ChannelLoop::suits(op.view)) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.gradient.affine);
  const float* level = loop.repeat([&](Index c) { return op.weight * op.dbeta[c]; });
  const float* trend = loop.repeat(
      [&](Index c) { return op.weight * op.dgamma[c] * op.gradient.inverse_deviation[c]; });
  with_gradient(k, op.gradient, [&](const auto& read, const auto&... stage) {
    const auto value = [=, tail = op.tail](Index i, Index j, auto... staged) {
      const auto [centered, gradient] = read(i, j, staged...);
      const Vector explained = hn::MulAdd(centered, load(trend + j), load(level + j));
      return with_tail(tail, hn::Mul(load(k.scale + j), hn::Sub(gradient, explained)), i);
    };
    loop.map(op.dx, value, stage...);
  });
  return true;
}

void offer_channel_kernels(Device* device, Workers* workers) {
  offer(*device, *workers, affine);
  offer(*device, *workers, scale_by_ratio);
  offer(*device, *workers, sum);
  offer(*device, *workers, leak);
  offer(*device, *workers, slope_gradient);
  offer(*device, *workers, moments);
  offer(*device, *workers, gradient_sums);
  offer(*device, *workers, backward);
}

}  // namespace
}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe::cpu {

HWY_EXPORT(offer_channel_kernels);

void install_channel_kernels(Device& device, Workers& workers) {
  HWY_DYNAMIC_DISPATCH(offer_channel_kernels)(&device, &workers);
}

}  // namespace caffe::cpu
#endif
