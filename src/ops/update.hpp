// Accumulating the loss, and updating the weights.
#pragma once

#include "core/fault.hpp"
#include "ops/elementwise.hpp"

namespace caffe::ops {

/// The base of a reduction of a whole array to one sum.
struct WholeSum : Reduction<double> {
  Index count;

  CAFFE_HOST_DEVICE WholeSum(Index of) : count(of) {}
  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return count; }
};

/// loss += weight * sum(x); a fault if that is not finite.
struct AccumulateLoss : WholeSum {
  const float* x;
  float weight;
  double* loss;
  FaultSite fault;

  CAFFE_HOST_DEVICE double term(Index /*segment*/, Index i) const { return x[i]; }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, double total) const {
    *loss += weight * total;
    if (!std::isfinite(total)) fault.raise(Fault::Kind::kLossNotFinite, static_cast<float>(total));
  }
};

/// *to = *loss * factor, and the loss starts again from 0.
struct MoveLoss {
  double* loss;
  double factor;
  double* to;

  CAFFE_HOST_DEVICE static Index size() { return 1; }
  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    *to = *loss * factor;
    *loss = 0;
  }
};

struct CopyUnlessFault : Elementwise<CopyUnlessFault> {
  Index count;
  const float* from;
  float* to;
  const Fault* fault;

  CAFFE_HOST_DEVICE void operator()(Index i) const {
    if (!fault->raised()) to[i] = from[i];
  }
};

/// A piece of one parameter.
struct ParameterChunk {
  static constexpr Index kLongest = 2048;

  Index count;
  float lr_mult, decay_mult;
  float* weights;
  float* gradient;
  float* history;
  float* second_history;  ///< AdaDelta, Adam and AdamW
  /// For the first chunk of a parameter with a LARC rate, the parameter's chunk count; else 0.
  Index leads;
  bool keeps_zeros;
};

/// All learned parameters, cut into chunks of bounded length so that one kernel can cover them.
struct ChunkTable {
  ParameterChunk* chunks;
  Index count;

  CAFFE_HOST_DEVICE Index cells() const { return count * ParameterChunk::kLongest; }
  /// Calls `visit(chunk, i)`, unless the cell lies beyond the end of a short chunk.
  template <class Visit>
  CAFFE_HOST_DEVICE void at(Index cell, const Visit& visit) const {
    const ParameterChunk& chunk = chunks[cell / ParameterChunk::kLongest];
    const Index i = cell % ParameterChunk::kLongest;
    if (i < chunk.count) visit(chunk, i);
  }
};

struct SquaredGradientNorm : WholeSum {
  ChunkTable parameters;
  double* sum;

  CAFFE_HOST_DEVICE double term(Index /*segment*/, Index cell) const {
    double gradient = 0;
    parameters.at(cell, [&](const ParameterChunk& p, Index i) { gradient = p.gradient[i]; });
    return gradient * gradient;
  }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, double total) const { *sum = total; }
};

/// The settings that are common to all parameters.
struct UpdateRule {
  enum class Type { kSgd, kNesterov, kAdaGrad, kRmsProp, kAdaDelta, kAdam, kAdamW };

  Type type;
  float momentum;
  float square_decay;  ///< RMSProp's rms_decay, Adam's momentum2
  float delta;
  bool l1;
  float clip;            ///< the limit on the norm of all gradients together
  float gradient_scale;  ///< 1 / iter_size
  /// Keeps the gradient for a script to read. It must then be cleared before the next pass.
  bool keeps_gradient;
};

/// Does clipping, weight decay, the update and clearing the gradient, for a whole net
/// in one kernel.
struct UpdateWeights {
  ChunkTable parameters;
  UpdateRule rule;
  float base_rate, base_decay;
  const double* squared_norm;  ///< if null, there is no clipping
  const Fault* fault;
  float decoupled_decay = 0;  ///< AdamW's: the decay times the rate, without the bias correction

  CAFFE_HOST_DEVICE Index size() const { return parameters.cells(); }
  CAFFE_HOST_DEVICE void operator()(Index cell) const {
    if (fault->raised()) return;
    parameters.at(cell, [&](const ParameterChunk& p, Index i) { apply(p, i, gradient_scale()); });
  }

  CAFFE_HOST_DEVICE float gradient_scale() const {
    const bool clipped = squared_norm != nullptr && *squared_norm > double{rule.clip} * rule.clip;
    return rule.gradient_scale *
           (clipped ? static_cast<float>(rule.clip / sqrt(*squared_norm)) : 1);
  }

  CAFFE_HOST_DEVICE void apply(const ParameterChunk& p, Index i, float scale) const {
    const float w = p.weights[i];
    const float sign = (w > 0 ? 1.0F : 0.0F) - (w < 0 ? 1.0F : 0.0F);
    const float penalized = rule.l1 ? sign : w;
    const float gradient = p.gradient[i];
    const float change =
        rule.type == UpdateRule::Type::kAdamW
            ? step(p, i, gradient * scale) + decoupled_decay * p.lr_mult * p.decay_mult * penalized
            : step(p, i, gradient * scale + base_decay * p.decay_mult * penalized);
    p.weights[i] = w - change * (p.keeps_zeros ? fabsf(sign) : 1);
    p.gradient[i] = rule.keeps_gradient ? gradient : 0;
  }

  CAFFE_HOST_DEVICE static float blend(float& average, float value, float kept) {
    return average = kept * average + (1 - kept) * value;
  }

  CAFFE_HOST_DEVICE float step(const ParameterChunk& p, Index i, float g) const {
    const float mu = rule.momentum;
    const float rate = base_rate * p.lr_mult;
    float& h = p.history[i];
    switch (rule.type) {
      case UpdateRule::Type::kSgd:
        return h = mu * h + rate * g;
      case UpdateRule::Type::kNesterov:
        h = mu * h + rate * g;
        return mu * h + rate * g;
      case UpdateRule::Type::kAdaGrad:
        h += g * g;
        return rate * g / (sqrtf(h) + rule.delta);
      case UpdateRule::Type::kRmsProp:
        return rate * g / (sqrtf(blend(h, g * g, rule.square_decay)) + rule.delta);
      case UpdateRule::Type::kAdaDelta: {
        const float e =
            g * sqrtf((p.second_history[i] + rule.delta) / (blend(h, g * g, mu) + rule.delta));
        blend(p.second_history[i], e * e, mu);
        return rate * e;
      }
      case UpdateRule::Type::kAdam:
      case UpdateRule::Type::kAdamW:  // the bias correction is part of `rate`
        return rate * blend(h, g, mu) /
               (sqrtf(blend(p.second_history[i], g * g, rule.square_decay)) + rule.delta);
    }
    return 0;
  }
};

/// Moves each weight's average, which is its `history`, a fraction of the way to the weight.
struct AverageWeights {
  ChunkTable parameters;
  float fraction;
  const Fault* fault;

  CAFFE_HOST_DEVICE Index size() const { return parameters.cells(); }
  CAFFE_HOST_DEVICE void operator()(Index cell) const {
    if (fault->raised()) return;
    parameters.at(cell, [&](const ParameterChunk& p, Index i) { apply(p, i); });
  }
  CAFFE_HOST_DEVICE void apply(const ParameterChunk& p, Index i) const {
    const float w = p.weights[i];
    const float average = p.history[i] + fraction * (w - p.history[i]);
    p.history[i] = p.keeps_zeros && w == 0 ? 0 : average;
  }
};

struct SwapWithAverage {
  ChunkTable parameters;

  CAFFE_HOST_DEVICE Index size() const { return parameters.cells(); }
  CAFFE_HOST_DEVICE void operator()(Index cell) const {
    parameters.at(cell, [](const ParameterChunk& p, Index i) {
      const float weight = p.weights[i];
      p.weights[i] = p.history[i];
      p.history[i] = weight;
    });
  }
};

/// For each chunk, the sums of its squared weights and of its squared gradients.
struct ChunkNorms : Reduction<SumPair> {
  ChunkTable parameters;
  SumPair* sums;

  CAFFE_HOST_DEVICE Index segments() const { return parameters.count; }
  CAFFE_HOST_DEVICE static Index length() { return ParameterChunk::kLongest; }
  CAFFE_HOST_DEVICE SumPair term(Index chunk, Index i) const {
    const ParameterChunk& p = parameters.chunks[chunk];
    if (i >= p.count) return {};
    return {double{p.weights[i]} * p.weights[i], double{p.gradient[i]} * p.gradient[i]};
  }
  CAFFE_HOST_DEVICE void finish(Index chunk, SumPair total) const { sums[chunk] = total; }
};

/// LARC: a parameter's lr_mult becomes eta |w| / (|g| + decay |w|), for the update that follows.
struct SetLocalRates {
  UpdateWeights update;
  const SumPair* sums;
  float eta, decay;
  bool clips;  ///< the ratio is then a limit on the rate, not a factor

  CAFFE_HOST_DEVICE Index size() const { return update.parameters.count; }
  CAFFE_HOST_DEVICE void operator()(Index first) const {
    ParameterChunk* chunks = update.parameters.chunks + first;
    SumPair squares;
    for (Index i = 0; i < chunks->leads; ++i) squares += sums[first + i];
    const double weights = sqrt(squares.first);
    const double gradient = sqrt(squares.second) * update.gradient_scale();
    double ratio = weights > 0 && gradient > 0 ? eta * weights / (gradient + decay * weights) : 1;
    if (clips) ratio = ratio < update.base_rate ? ratio / update.base_rate : 1;
    for (Index i = 0; i < chunks->leads; ++i) chunks[i].lr_mult = static_cast<float>(ratio);
  }
};

}  // namespace caffe::ops
