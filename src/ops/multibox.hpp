// SSD's loss, once priors and objects are matched: the mining of hard examples, the sum, and its
// gradient.
#pragma once

#include "ops/losses.hpp"
#include "ops/matching.hpp"

namespace caffe::ops {

/// The loss on the offsets of a matched prior.
struct LocationLoss {
  struct Terms {
    float loss, gradient[4];
  };

  const Box* offsets;
  DecodeBoxes::Code code;
  bool with_variance;  ///< if not, the offsets are compared in units of the variance all the same
  bool is_smooth;
  bool only_inside;  ///< corners of the candidate that are outside the image add nothing

  /// The inverse of DecodeBoxes, without the variances.
  CAFFE_HOST_DEVICE Box encode(const Box& g, const Box& p) const {
    const float width = code == DecodeBoxes::Code::kCorner ? 1 : p.width();
    const float height = code == DecodeBoxes::Code::kCorner ? 1 : p.height();
    if (code != DecodeBoxes::Code::kCenterSize) {
      return {(g.left - p.left) / width, (g.top - p.top) / height, (g.right - p.right) / width,
              (g.bottom - p.bottom) / height};
    }
    return {((g.left + g.right) / 2 - (p.left + p.right) / 2) / width,
            ((g.top + g.bottom) / 2 - (p.top + p.bottom) / 2) / height, logf(g.width() / width),
            logf(g.height() / height)};
  }

  /// Calls `use(position among the offsets, terms)` for each match of a prior.
  template <class Use>
  CAFFE_HOST_DEVICE void for_matches(const Matching& m, Index image, Index prior,
                                     const Use& use) const {
    const Index groups = m.groups_per_image();
    for (Index group = image * groups; group < (image + 1) * groups; ++group) {
      const Index row = m.matches[group * m.all.priors + prior];
      if (row < 0) continue;
      const Index at =
          (image * m.all.priors + prior) * m.all.slots + m.truth.label(row) % m.all.slots;
      use(at, terms(offsets[at], encode(m.truth.rows[row].box, m.priors[prior]),
                    m.priors[m.all.priors + prior], m.candidates(group)[prior * groups]));
    }
  }

  CAFFE_HOST_DEVICE Terms terms(const Box& predicted, const Box& wanted, const Box& variance,
                                const Box& candidate) const {
    Terms result{};
    const auto add = [&](int k, float Box::*side) {
      if (only_inside && (candidate.*side < 0 || candidate.*side > 1)) return;
      const float v = variance.*side;
      const float d =
          with_variance ? predicted.*side - wanted.*side / v : (predicted.*side - wanted.*side) / v;
      const bool is_linear = is_smooth && fabsf(d) >= 1;
      result.loss += is_linear ? fabsf(d) - 0.5F : d * d / 2;
      result.gradient[k] = (is_linear ? copysignf(1, d) : d) / (with_variance ? 1 : v);
    };
    add(0, &Box::left);
    add(1, &Box::top);
    add(2, &Box::right);
    add(3, &Box::bottom);
    return result;
  }
};

/// What each prior of each image should say, and the loss on what it does say.
struct Examples {
  static constexpr float kLeftOut = -1;

  float* labels;  ///< a class, or kLeftOut
  float* losses;
};

/// A prior's label is the highest of its objects' labels, or else the background.
struct LabelPriors : Teamwork {
  Matching matching;
  float* labels;

  CAFFE_HOST_DEVICE Index size() const { return matching.all.images; }

  template <class Team>
  CAFFE_HOST_DEVICE void operator()(Index image, Team& team) const {
    const Matching& m = matching;
    const Index groups = m.groups_per_image();
    team.each(m.all.priors, [&](Index prior) {
      Index label = m.truth.background;
      for (Index group = image * groups; group < (image + 1) * groups; ++group) {
        const Index row = m.matches[group * m.all.priors + prior];
        if (row >= 0) label = m.truth.label(row);
      }
      labels[image * m.all.priors + prior] = static_cast<float>(label);
    });
  }
};

/// The cross-entropy of each row of scores: of their softmax, or summed over their sigmoids.
struct ConfidenceLosses {
  static constexpr float kMaxLoss = 87.336544F;  ///< -ln FLT_MIN

  Index rows, classes;
  bool is_logistic;
  const float* scores;
  Examples examples;

  CAFFE_HOST_DEVICE Index size() const { return rows; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    const float* x = scores + i * classes;
    const auto label = static_cast<Index>(examples.labels[i]);
    float sum = 0;
    if (is_logistic) {
      for (Index c = 0; c < classes; ++c)
        sum += max(c == label ? -x[c] : x[c], 0.0F) + log1pf(expf(-fabsf(x[c])));
      examples.losses[i] = sum;
      return;
    }
    float peak = x[0];
    for (Index c = 1; c < classes; ++c) peak = max(peak, x[c]);
    for (Index c = 0; c < classes; ++c) sum += expf(x[c] - peak);
    examples.losses[i] = min(logf(sum) + (peak - x[label]), float{kMaxLoss});
  }
};

/// Keeps the priors of each image that have the highest loss, and leaves out the others. Each image
/// must be one group.
struct MineExamples : Teamwork {
  static constexpr float kLeastArea = 1e-5F;

  Matching matching;
  LocationLoss location;
  Examples examples;
  /// If so, all priors compete for `sample_size` places. If not, all positives stay, and the
  /// priors below `max_overlap` compete for `negatives_per_positive`.
  bool positives_compete;
  Index sample_size;
  float negatives_per_positive, max_overlap;
  /// If above 0, the best `top_k` are thinned by non-maximum suppression.
  float nms_threshold = 0;
  Index top_k = INT32_MAX;
  bool suppresses_priors = false;  ///< and not predictions
  Ranked* keys;                    ///< room for each prior

  CAFFE_HOST_DEVICE Index size() const { return matching.all.images; }

  template <class Team>
  CAFFE_HOST_DEVICE void operator()(Index image, Team& team) const {
    const Matching& m = matching;
    const Index count = m.all.priors;
    std::int32_t* matches = m.matches + image * count;
    float* labels = examples.labels + image * count;
    Ranked* own = keys + image * count;
    const Index quota = quota_of(image, team);
    team.each(count, [&](Index prior) {
      own[prior] = key_of(image, prior);
      if (positives_compete || matches[prior] < 0) labels[prior] = Examples::kLeftOut;
    });
    const auto keep = [&](Index prior) {
      if (matches[prior] == Matching::kIgnored) return;
      labels[prior] = static_cast<float>(matches[prior] < 0 ? m.truth.background
                                                            : m.truth.label(matches[prior]));
    };
    if (nms_threshold > 0) {
      keep_apart(image, quota, team, keep);
    } else if (quota > 0) {
      const auto least = max<Ranked>(team.nth_best(own, count, min(quota, count)), 1);
      team.each(count, [&](Index i) {
        if (own[i] >= least) keep(number_of(own[i]));
      });
    }
    team.each(positives_compete ? count : 0, [&](Index prior) {
      if (labels[prior] == Examples::kLeftOut) matches[prior] = Matching::kIgnored;
    });
  }

  template <class Team>
  CAFFE_HOST_DEVICE Index quota_of(Index image, Team& team) const {
    const Index count = matching.all.priors;
    if (positives_compete) return matching.rows_of(image, team).count > 0 ? sample_size : 0;
    const std::int32_t* matches = matching.matches + image * count;
    const Index positives = team.count(count, [&](Index prior) { return matches[prior] >= 0; });
    return static_cast<Index>(
        min(static_cast<float>(positives) * negatives_per_positive, static_cast<float>(count)));
  }

  CAFFE_HOST_DEVICE Ranked key_of(Index image, Index prior) const {
    const Index i = image * matching.all.priors + prior;
    float loss = examples.losses[i];
    if (positives_compete) {
      location.for_matches(matching, image, prior,
                           [&](Index /*at*/, const LocationLoss::Terms& t) { loss += t.loss; });
    } else if (matching.matches[i] != Matching::kUnmatched || matching.overlaps[i] >= max_overlap) {
      return 0;
    }
    return ranked(loss, prior);
  }

  template <class Team, class Keep>
  CAFFE_HOST_DEVICE void keep_apart(Index image, Index quota, Team& team, const Keep& keep) const {
    const Index count = matching.all.priors;
    const Box* boxes = suppresses_priors ? matching.priors : matching.all.boxes + image * count;
    Ranked* own = keys + image * count;
    const Ranked least = team.nth_best(own, count, min(top_k, count));
    team.each(count, [&](Index i) {
      if (own[i] != 0 && (own[i] < least || boxes[number_of(own[i])].area() < kLeastArea))
        own[i] = 0;
    });
    for (Index kept = 0; kept < quota; ++kept) {
      const Ranked best = team.best(count, [&](Index i) { return own[i]; });
      if (best == 0) return;
      team.each(count, [&](Index i) {
        if (own[i] == 0) return;
        if (own[i] == best) keep(number_of(best));
        if (own[i] == best || boxes[number_of(own[i])].iou(boxes[number_of(best)]) > nms_threshold)
          own[i] = 0;
      });
    }
  }
};

/// What the loss and its gradient are made of.
struct MultiBoxTerms {
  Matching matching;
  LocationLoss location;
  Examples examples;
  float location_weight, confidence_weight;
};

/// A term is a prior's loss, and the number of its matches.
struct MultiBoxLoss : LossReduction<MultiBoxLoss> {
  LossSum sum;
  MultiBoxTerms of;

  CAFFE_HOST_DEVICE SumPair term(Index /*segment*/, Index i) const {
    if (of.examples.labels[i] == Examples::kLeftOut) return {};
    const Index priors = of.matching.all.priors;
    SumPair total{of.confidence_weight * of.examples.losses[i], 0};
    of.location.for_matches(of.matching, i / priors, i % priors,
                            [&](Index /*at*/, const LocationLoss::Terms& t) {
                              total += {of.location_weight * t.loss, 1};
                            });
    return total;
  }
};

/// Writes the gradients of the priors that count, over zeros. Either gradient may be null.
struct MultiBoxGradient {
  MultiBoxTerms of;
  bool is_logistic;
  const float* loss_gradient;
  const float* normalizer;
  Box* offset_gradients;
  float* score_gradients;

  CAFFE_HOST_DEVICE Index size() const { return of.matching.all.images * of.matching.all.priors; }
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    if (of.examples.labels[i] == Examples::kLeftOut) return;
    const Candidates& all = of.matching.all;
    const float factor = *loss_gradient / *normalizer;
    if (offset_gradients != nullptr) {
      const float f = factor * of.location_weight;
      of.location.for_matches(of.matching, i / all.priors, i % all.priors,
                              [&](Index at, const LocationLoss::Terms& t) {
                                offset_gradients[at] = {f * t.gradient[0], f * t.gradient[1],
                                                        f * t.gradient[2], f * t.gradient[3]};
                              });
    }
    if (score_gradients == nullptr) return;
    const float* x = all.scores + i * all.classes;
    float* dx = score_gradients + i * all.classes;
    if (!is_logistic) Softmax{{1, all.classes, 1}, x, dx}(0);
    for (Index c = 0; c < all.classes; ++c) {
      const float probability = is_logistic ? 1 / (1 + expf(-x[c])) : dx[c];
      const float wanted = static_cast<float>(c) == of.examples.labels[i] ? 1 : 0;
      dx[c] = factor * of.confidence_weight * (probability - wanted);
    }
  }
};

}  // namespace caffe::ops
