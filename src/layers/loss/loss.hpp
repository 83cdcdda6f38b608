// The base of the loss layers. The forward pass saves the unscaled gradient (the errors), and the
// backward pass scales it.
#pragma once

#include "layers/implement.hpp"
#include "layers/loss/scoring_layer.hpp"
#include "ops/losses.hpp"
#include "ops/ranks.hpp"

namespace caffe {

template <class Base = Layer>
class Loss : public Base {
 public:
  using Base::Base;

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{Shape{2}}, {bottoms[0]}};
  }

  /// Bottom 1, if it has a gradient, is subtracted from bottom 0, so its gradient has
  /// the other sign.
  void backward(const Call& call) override {
    for (const std::size_t i : {0, 1}) {
      const Tensor& dx = call.bottom_gradients[i];
      if (!dx) continue;
      call.device.run(ops::ScaleByRatio{.count = dx.count(),
                                        .x = call.saved[kErrors].data(),
                                        .numerator = call.top_gradients[0].data(),
                                        .denominator = call.saved[kNormalizer].data(),
                                        .y = dx.data(),
                                        .sign = i == 0 ? 1.0F : -1.0F});
    }
  }

 protected:
  static ops::LossSum sum_of(const Call& call, Index terms, Index fixed_normalizer) {
    return {.terms = terms,
            .fixed_normalizer = fixed_normalizer,
            .errors = call.saved[kErrors].data(),
            .loss = call.tops[0].data(),
            .normalizer = call.saved[kNormalizer].data(),
            .counted = call.saved[kNormalizer].data() + 1};
  }

  static Index samples_in(const Shape& shape) { return shape[shape.axis(0)]; }

  /// For bottoms that must match element by element, though their shapes may differ.
  static void require_same_sizes(Shapes bottoms) {
    for (const Shape& shape : bottoms) {
      if (shape.count() != bottoms[0].count() || samples_in(shape) != samples_in(bottoms[0]))
        fail("its bottoms must have the same samples and size, but are ", join(bottoms, " and "));
    }
  }

 private:
  enum Saved { kNormalizer, kErrors };
};

/// `loss_param.normalization`, or the older `normalize`.
class LossNormalization {
 public:
  LossNormalization(const LayerSetup& setup, const char* otherwise)
      : mode_(otherwise), is_sharded_(setup.shard.ranks > 1) {
    const Settings loss = setup.block("loss_param");
    if (loss.has("normalization")) {
      mode_ = loss.text("normalization");
    } else if (loss.has("normalize")) {
      mode_ = loss.flag("normalize") ? "VALID" : "BATCH_SIZE";
    }
  }

  /// The value for ops::LossSum::fixed_normalizer.
  Index fixed(Index terms, Index batch) const {
    if (mode_ == "FULL") return terms;
    if (mode_ == "BATCH_SIZE") return batch;
    return mode_ == "NONE" ? 1 : 0;
  }

  /// Sets this rank's normalizer to the whole batch's divided by the number of ranks. FULL and
  /// BATCH_SIZE need nothing, since they are proportional to the batch size.
  void all_reduce(const Call& call, const ops::LossSum& sum) const {
    if (call.ranks == nullptr || (mode_ != "VALID" && mode_ != "NONE")) return;
    if (mode_ == "VALID") call.ranks->all_reduce({{Shape()}, sum.counted});
    call.device.run(ops::AverageNormalizer{.counted = mode_ == "VALID" ? sum.counted : nullptr,
                                           .ranks = static_cast<float>(call.ranks->shard.ranks),
                                           .normalizer = sum.normalizer,
                                           .loss = sum.loss});
  }
  bool needs_other_ranks() const { return is_sharded_ && mode_ == "VALID"; }

 private:
  std::string mode_;
  bool is_sharded_;
};

/// The base of the losses on the difference of two bottoms, summed and divided by the batch size.
class DistanceLossLayer : public Loss<> {
 public:
  using Kind = ops::DistanceLoss::Kind;

  DistanceLossLayer(Kind kind, std::size_t max_bottoms)
      : Loss({.bottoms = {2, max_bottoms}}), kind_(kind) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_same_sizes(bottoms);
    return {Shape()};
  }
  void forward(const Call& call) override {
    const Tensor& a = call.bottoms[0];
    call.device.run(ops::DistanceLoss{.sum = sum_of(call, a.count(), a.shape[0]),
                                      .kind = kind_,
                                      .a = a.data(),
                                      .b = call.bottoms[1].data(),
                                      .weights = data_or_null(call.bottoms, 2),
                                      .outside_weights = data_or_null(call.bottoms, 3),
                                      .curvature = curvature_});
  }
  Role role(std::size_t bottom) const override { return bottom < 2 ? Role::kData : Role::kLabels; }

 protected:
  float curvature_ = 1;

 private:
  Kind kind_;
};

/// The base of the losses with one label for each sample, all of whose values are its class scores.
class PerSampleLossLayer : public Loss<>, public ReadsClassLabels {
 public:
  using Kind = ops::ClassLoss::Kind;

  explicit PerSampleLossLayer(Kind kind) : Loss({.bottoms = {2, 2}}), kind_(kind) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (bottoms[1].count() != samples_in(bottoms[0]))
      fail("scores of shape ", bottoms[0], " need ", bottoms[0][0],
           " labels, but the labels have shape ", bottoms[1]);
    return {Shape()};
  }
  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const ops::Labels labels =
        checked(call, call.bottoms[1], {call.bottoms[1].data(), x.count() / x.shape[0]});
    call.device.run(ops::ClassLoss{.sum = sum_of(call, x.count(), x.shape[0]),
                                   .kind = kind_,
                                   .scores = x.data(),
                                   .labels = labels});
  }

  std::optional<ops::Labels> valid_labels(Shapes bottoms) const override {
    return ops::Labels{nullptr, bottoms[0].count() / bottoms[0][0]};
  }
  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }

 private:
  Kind kind_;
};

}  // namespace caffe
