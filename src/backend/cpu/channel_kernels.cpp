// BatchNorm, Scale, Bias and PReLU on channels-last tensors. These are memory-bound, so each reads
// its tensor once, in order.
//
// The tensor is read as a flat array. Coefficients are repeated up to a period that is a whole
// number of both pixels and vectors, so 3 or 7 channels fill the lanes as well as 64 do.
#include <algorithm>
#include <numeric>

#include "backend/cpu/kernels.hpp"
#include "ops/batch_norm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/channel_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

struct VectorPair {
  Vector first, second;
};

class ChannelLoop {
 public:
  ChannelLoop(const AxisView& view, Workers& workers)
      : workers_(workers),
        channels_(view.size),
        count_(view.count()),
        period_(std::lcm(channels_, kLanes) * divide_up(4 * kLanes, std::lcm(channels_, kLanes))),
        chunk_(period_ * max<Index>(16, 16384 / period_)) {}

  /// A table of `value(channel)`, repeated to fill one period.
  template <class Value>
  const float* repeat(const Value& value) const {
    float* table = workers_.scratch().take(period_);
    for (Index c = 0; c < channels_; ++c) table[c] = value(c);
    for (Index j = channels_; j < period_; ++j) table[j] = table[j - channels_];
    return table;
  }
  const float* repeat(const float* values, float otherwise) const {
    return repeat([=](Index c) { return values != nullptr ? values[c] : otherwise; });
  }

  /// y[i...] = value(i, j), where j is the position of i within the period.
  template <class Value>
  void map(float* y, const Value& value) const {
    workers_.for_each(divide_up(count_, chunk_), [&](Index chunk, int /*thread*/) {
      sweep(chunk, [=](Index i, Index j, Index lanes) {
        prefetch_next_page(y + i);
        store(value(i, j), y + i, lanes);
      });
    });
  }

  /// Sums `terms(i, j)` for each channel: in floats within a chunk, in doubles across chunks.
  template <class Terms, class Finish>
  void reduce(const Terms& terms, const Finish& finish) const {
    const Index chunks = divide_up(count_, chunk_);
    const Slabs partial(workers_.scratch(), chunks, 2 * period_);
    workers_.for_each(chunks, [&](Index task, int /*thread*/) {
      // Go backwards: the previous kernel left the end of the tensor in the cache, and the next
      // kernel starts at its beginning.
      const Index chunk = chunks - 1 - task;
      float* first = partial[chunk];
      float* second = first + period_;
      std::fill_n(first, 2 * period_, 0.0F);
      sweep(chunk, [=](Index i, Index j, Index lanes) {
        const VectorPair term = terms(i, j);
        store(hn::Add(load(first + j), term.first), first + j, lanes);
        store(hn::Add(load(second + j), term.second), second + j, lanes);
      });
    });
    auto* totals = workers_.scratch().tabulate(period_, [](Index) { return ops::SumPair{}; });
    for (Index chunk = 0; chunk < chunks; ++chunk) {
      const float* sums = partial[chunk];
      for (Index j = 0; j < period_; ++j) totals[j] += {sums[j], sums[period_ + j]};
    }
    for (Index j = period_ - 1; j >= channels_; --j) totals[j - channels_] += totals[j];
    for (Index c = 0; c < channels_; ++c) finish(c, totals[c]);
  }

 private:
  template <class Body>
  HWY_FLATTEN void sweep(Index chunk, const Body body) const {
    sweep_periods(chunk * chunk_, min(count_, (chunk + 1) * chunk_), period_, body);
  }

  Workers& workers_;
  Index channels_, count_, period_, chunk_;
};

// The coefficients of an ops::Affine, repeated to fill one period.
struct Coefficients {
  Coefficients(const ChannelLoop& loop, const ops::Affine& affine)
      : center(loop.repeat(affine.center, 0)),
        scale(loop.repeat(affine.scale, 1)),
        shift(loop.repeat(affine.shift, 0)) {}

  Vector centered(const float* x, Index j) const { return hn::Sub(stream(x), load(center + j)); }
  Vector finish(Vector centered, Index j) const {
    return hn::MulAdd(centered, load(scale + j), load(shift + j));
  }

  const float* center;
  const float* scale;
  const float* shift;
};

bool affine(const ops::ChannelAffine& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.affine);
  loop.map(op.y, [k, x = op.x, slope = op.slope, residual = op.residual, sum_slope = op.sum_slope](
                     Index i, Index j) {
    const Vector z = k.finish(k.centered(x + i, j), j);
    const Vector y = leak_unless_positive(z, z, slope);
    if (residual == nullptr) return y;
    const Vector sum = hn::Add(y, stream(residual + i));
    return leak_unless_positive(sum, sum, sum_slope);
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
  if (op.view.inner != 1) return false;
  ChannelLoop(op.view, workers)
      .reduce(
          [a = op.a, b = op.b](Index i, Index /*j*/) {
            return VectorPair{b != nullptr ? hn::Mul(load(a + i), load(b + i)) : load(a + i),
                              splat(0)};
          },
          [&](Index c, const ops::SumPair& total) { op.finish(c, total.first); });
  return true;
}

bool leak(const ops::LeakByChannel& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const ChannelLoop loop(op.view, workers);
  loop.map(op.y, [sign = op.sign, values = op.value, slopes = loop.repeat(op.slopes, 0)](Index i,
                                                                                         Index j) {
    const Vector value = stream(values + i);
    return hn::IfThenElse(hn::Gt(stream(sign + i), splat(0)), value,
                          hn::Mul(value, load(slopes + j)));
  });
  return true;
}

bool slope_gradient(const ops::SlopeGradient& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  ChannelLoop(op.view, workers)
      .reduce(
          [x = op.x, dy = op.dy](Index i, Index /*j*/) {
            return VectorPair{hn::Mul(stream(dy + i), hn::Min(splat(0), stream(x + i))), splat(0)};
          },
          [&](Index c, const ops::SumPair& total) { op.finish(c, total.first); });
  return true;
}

bool moments(const ops::ChannelMoments& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const ChannelLoop loop(op.view, workers);
  loop.reduce(
      [x = op.x, pivot = loop.repeat([&](Index c) { return op.pivot(c); })](Index i, Index j) {
        const Vector difference = hn::Sub(stream(x + i), load(pivot + j));
        return VectorPair{difference, hn::Mul(difference, difference)};
      },
      [&](Index c, const ops::SumPair& total) { op.finish(c, total); });
  return true;
}

// Reads the centered input, and the gradient propagated back through the activation.
auto centered_and_gradient(const Coefficients& k, const ops::NormalizedGradient& g) {
  return [k, x = g.x, dy = g.dy, slope = g.slope](Index i, Index j) {
    const Vector centered = k.centered(x + i, j);
    return VectorPair{centered, leak_unless_positive(k.finish(centered, j), stream(dy + i), slope)};
  };
}

bool gradient_sums(const ops::NormalizedGradientSums& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.gradient.affine);
  loop.reduce(
      [read = centered_and_gradient(k, op.gradient)](Index i, Index j) {
        const auto [centered, gradient] = read(i, j);
        return VectorPair{gradient, hn::Mul(gradient, centered)};
      },
      [&](Index c, const ops::SumPair& total) { op.finish(c, total); });
  return true;
}

bool backward(const ops::BatchNormBackward& op, Workers& workers) {
  if (op.view.inner != 1) return false;
  const ChannelLoop loop(op.view, workers);
  const Coefficients k(loop, op.gradient.affine);
  const float* level = loop.repeat([&](Index c) { return op.weight * op.dbeta[c]; });
  const float* trend = loop.repeat(
      [&](Index c) { return op.weight * op.dgamma[c] * op.gradient.inverse_deviation[c]; });
  loop.map(op.dx,
           [=, tail = op.tail, read = centered_and_gradient(k, op.gradient)](Index i, Index j) {
             const auto [centered, gradient] = read(i, j);
             const Vector explained = hn::MulAdd(centered, load(trend + j), load(level + j));
             return with_tail(tail, hn::Mul(load(k.scale + j), hn::Sub(gradient, explained)), i);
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
