// Losses. Each also stores its `errors`: the gradient before it is multiplied by loss
// weight / normalizer.
#pragma once

#include <cfloat>

#include "ops/function.hpp"
#include "ops/labels.hpp"
#include "ops/softmax.hpp"

namespace caffe::ops {

/// The arguments that every loss has.
struct LossSum {
  Index terms;
  Index fixed_normalizer;  ///< if 0, the normalizer is the number of terms that are not ignored
  float* errors;
  float* loss;
  float* normalizer;
  float* counted = nullptr;  ///< optional: the number of terms that are not ignored

  CAFFE_HOST_DEVICE void finish(const SumPair& total) const {
    const double divisor =
        fixed_normalizer > 0 ? static_cast<double>(fixed_normalizer) : max(total.second, 1.0);
    *loss = static_cast<float>(total.first / divisor);
    *normalizer = static_cast<float>(divisor);
    if (counted != nullptr) *counted = static_cast<float>(total.second);
  }
};

/// The base of a loss with the arguments `Op::sum`. A term is a pair: its loss, and 1 if it counts
/// or 0 if it is ignored.
template <class Op>
struct LossReduction : Reduction<SumPair> {
  CAFFE_HOST_DEVICE static Index segments() { return 1; }
  CAFFE_HOST_DEVICE Index length() const { return static_cast<const Op*>(this)->sum.terms; }
  CAFFE_HOST_DEVICE void finish(Index /*segment*/, const SumPair& total) const {
    static_cast<const Op*>(this)->sum.finish(total);
  }
};

/// -w[label] ln p[label], where p is the softmax of the scores. With a matrix of gains, that is
/// summed over all classes, weighted by the label's row.
struct SoftmaxLoss : LossReduction<SoftmaxLoss> {
  LossSum sum;
  AxisView view;
  const float* scores;
  Labels labels;
  const float* class_weights = nullptr;
  const float* gains = nullptr;

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index position) const {
    const Index label = labels.at(position);
    float* error = sum.errors + view.offset(position, 0);
    if (label < 0) {
      for (Index c = 0; c < view.size; ++c) error[c * view.inner] = 0;
      return {};
    }
    Softmax{view, scores, sum.errors}(position);
    if (gains != nullptr) return {weigh_by_gains(error, gains + label * view.size), 1};
    const float weight = class_weights != nullptr ? class_weights[label] : 1;
    const float probability = error[label * view.inner];
    error[label * view.inner] = probability - 1;
    for (Index c = 0; weight != 1 && c < view.size; ++c) error[c * view.inner] *= weight;
    return {-weight * logf(max(probability, FLT_MIN)), 1};
  }

  CAFFE_HOST_DEVICE float weigh_by_gains(float* probabilities, const float* gain) const {
    float all_gains = 0;
    float loss = 0;
    for (Index c = 0; c < view.size; ++c) all_gains += gain[c];
    for (Index c = 0; c < view.size; ++c) {
      const float p = probabilities[c * view.inner];
      loss -= gain[c] * logf(max(p, 1e-20F));
      probabilities[c * view.inner] = p * all_gains - gain[c];
    }
    return loss;
  }
};

/// -sum over c of t[c] w[c] (1 - p[c])^gamma ln p[c]. The target t gives `smoothing` to all classes
/// alike, and the rest to the label. `sum.errors` must start as p, the softmax of the scores.
struct FocalLoss : LossReduction<FocalLoss> {
  LossSum sum;
  AxisView view;
  const float* scores;
  Labels labels;
  const float* class_weights;  ///< optional
  float gamma, smoothing;
  float alpha = 1;  ///< a weight for all classes

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index position) const {
    const Index label = labels.at(position);
    const float* x = scores + view.offset(position, 0);
    float* p = sum.errors + view.offset(position, 0);
    if (label < 0) {
      for (Index c = 0; c < view.size; ++c) p[c * view.inner] = 0;
      return {};
    }
    // The largest probability cannot underflow, so all the logarithms are taken from that one.
    Index best = 0;
    for (Index c = 1; c < view.size; ++c)
      best = x[c * view.inner] > x[best * view.inner] ? c : best;
    const float log_best = logf(p[best * view.inner]);
    const auto share = [&](Index c) {
      return of_class(c, c == label, x[c * view.inner] - x[best * view.inner] + log_best);
    };
    SumPair total;
    for (Index c = 0; c < view.size; ++c) total += share(c);
    for (Index c = 0; c < view.size; ++c)
      p[c * view.inner] = static_cast<float>(share(c).second - p[c * view.inner] * total.second);
    return {total.first, 1};
  }

  /// A class's part of the loss, and the derivative of that with respect to ln p.
  CAFFE_HOST_DEVICE SumPair of_class(Index c, bool is_label, float log_p) const {
    const float target = smoothing / static_cast<float>(view.size) + (is_label ? 1 - smoothing : 0);
    if (target == 0) return {};
    const float weight = alpha * target * (class_weights != nullptr ? class_weights[c] : 1);
    if (gamma == 0) return {-weight * log_p, -weight};
    const float rest = -expm1f(log_p);
    if (rest <= 0) return {};
    const float focused = weight * powf(rest, gamma);
    return {-focused * log_p, focused * (gamma * (1 - rest) * log_p / rest - 1)};
  }
};

/// For each element of d = w (a - b), the loss is d^2 / 2 (squared), |d| (absolute) or smooth L1.
struct DistanceLoss : LossReduction<DistanceLoss> {
  enum class Kind { kSquared, kAbsolute, kSmooth };

  LossSum sum;
  Kind kind;
  const float* a;
  const float* b;
  const float* weights;                    ///< optional
  const float* outside_weights = nullptr;  ///< optional; they multiply the losses
  float curvature = 1;                     ///< multiplies d^2, and so narrows smooth L1's parabola

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index i) const {
    const float weight = weights != nullptr ? weights[i] : 1;
    const float d = weight * (a[i] - b[i]);
    const float outside = outside_weights != nullptr ? outside_weights[i] : 1;
    const float knee = kind == Kind::kSmooth ? 1 / curvature : 0;
    const bool squared = kind == Kind::kSquared || fabsf(d) < knee;
    sum.errors[i] = outside * weight * (squared ? curvature * d : sign_of(d));
    return {outside * (squared ? curvature * d * d / 2 : fabsf(d) - knee / 2), 1};
  }
};

struct SigmoidLoss : LossReduction<SigmoidLoss> {
  LossSum sum;
  const float* scores;
  Labels targets;  ///< from 0 to 1

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index i) const {
    const bool ignored = targets.is_ignored(i);
    sum.errors[i] = ignored ? 0 : logistic(scores[i]) - targets.values[i];
    return ignored ? SumPair{}
                   : SumPair{softplus(scores[i]) - double{targets.values[i]} * scores[i], 1};
  }
};

/// For each score of each sample: a hinge, plain or squared, or -ln of the label's probability.
struct ClassLoss : LossReduction<ClassLoss> {
  enum class Kind { kHinge, kSquaredHinge, kLikelihood };

  LossSum sum;
  Kind kind;
  const float* scores;
  Labels labels;

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index i) const {
    const bool is_label = labels.at(i / labels.classes) == i % labels.classes;
    if (kind == Kind::kLikelihood) {
      const float probability = max(scores[i], 1e-20F);
      sum.errors[i] = is_label ? -1 / probability : 0;
      return {is_label ? -logf(probability) : 0, 1};
    }
    const float side = is_label ? 1 : -1;
    const float margin = max(1 - side * scores[i], 0.0F);
    sum.errors[i] = -side * (kind == Kind::kHinge ? sign_of(margin) : 2 * margin);
    return {kind == Kind::kHinge ? margin : margin * margin, 1};
  }
};

/// For each pair of rows: half their squared distance if they are similar, and otherwise half the
/// square of the amount by which their distance falls short of the margin.
struct ContrastiveLoss : LossReduction<ContrastiveLoss> {
  LossSum sum;
  Index width;
  const float* a;
  const float* b;
  const float* alike;
  float margin;
  bool legacy;  ///< compare the margin with the squared distance, and do not square the shortfall

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index pair) const {
    float squared = 0;
    for (Index i = pair * width; i < (pair + 1) * width; ++i)
      squared += (a[i] - b[i]) * (a[i] - b[i]);
    float value = squared;
    float factor = 1;
    if (truncf(alike[pair]) == 0) {
      const float shortfall = max(margin - (legacy ? squared : sqrtf(squared)), 0.0F);
      value = legacy ? shortfall : shortfall * shortfall;
      factor = legacy ? -sign_of(shortfall) : -shortfall / (sqrtf(squared) + 1e-4F);
    }
    for (Index i = pair * width; i < (pair + 1) * width; ++i)
      sum.errors[i] = factor * (a[i] - b[i]);
    return {value / 2, 1};
  }
};

}  // namespace caffe::ops
