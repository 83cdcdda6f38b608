// The Dice loss, in three steps: the classes' sums, the loss, and its gradient.
#pragma once

#include <cfloat>

#include "ops/labels.hpp"

namespace caffe::ops {

struct DiceArguments {
  AxisView view;
  Labels labels;
  float* probabilities;
  /// For each class: the sum of its probabilities at its own labels (the intersection), and the
  /// sum of all its probabilities plus the number of its labels.
  SumPair* sums;
};

struct DiceSums : Reduction<SumPair> {
  DiceArguments dice;

  CAFFE_HOST_DEVICE Index segments() const { return dice.view.size; }
  CAFFE_HOST_DEVICE Index length() const { return dice.view.positions(); }
  CAFFE_HOST_DEVICE SumPair term(Index c, Index position) const {
    const Index label = dice.labels.at(position);
    if (label < 0) return {};
    const double p = dice.probabilities[dice.view.offset(position, c)];
    // The tiny addition lets the intersection tell whether the class has any label.
    return label == c ? SumPair{p + FLT_MIN, p + 1} : SumPair{0, p};
  }
  CAFFE_HOST_DEVICE void finish(Index c, const SumPair& total) const { dice.sums[c] = total; }
};

/// Writes the loss. It replaces each class's sums by the loss's derivatives with respect to its
/// probability: at its own labels, and elsewhere.
struct DiceLoss : Once {
  DiceArguments dice;
  double smooth;
  float ranks;  ///< their gradients are averaged, though each has only a part of this one
  float* loss;
  float* normalizer;

  CAFFE_HOST_DEVICE void operator()(Index /*only*/) const {
    double total = 0;
    for (Index c = 0; c < dice.view.size; ++c) {
      SumPair& sums = dice.sums[c];
      const double share = sums.first == 0 ? 0 : 1 / static_cast<double>(dice.view.size);
      const double size = max(sums.second + smooth, 1e-7);
      const double score = (2 * sums.first + smooth) / size;
      total += share * (1 - score);
      sums = {share * (score - 2) / size, share * score / size};
    }
    *loss = static_cast<float>(total);
    *normalizer = 1 / ranks;
  }
};

/// Replaces the probabilities by the loss's gradient with respect to the scores under the softmax.
struct DiceErrors {
  DiceArguments dice;

  CAFFE_HOST_DEVICE Index size() const { return dice.view.positions(); }
  CAFFE_HOST_DEVICE void operator()(Index position) const {
    const AxisView& view = dice.view;
    const Index label = dice.labels.at(position);
    float* p = dice.probabilities + view.offset(position, 0);
    const auto slope = [&](Index c) {
      return static_cast<float>(c == label ? dice.sums[c].first : dice.sums[c].second);
    };
    float mean = 0;
    for (Index c = 0; c < view.size; ++c) mean += p[c * view.inner] * slope(c);
    for (Index c = 0; c < view.size; ++c) p[c * view.inner] *= label < 0 ? 0 : slope(c) - mean;
  }
};

}  // namespace caffe::ops
