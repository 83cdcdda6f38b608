#pragma once

#include "layers/loss/loss.hpp"

namespace caffe {

/// Cross-entropy on the softmax of the scores, which an optional second top gets. SoftmaxWithLoss,
/// FocalLoss and InfogainLoss differ only in how they weigh the classes.
class SoftmaxLossLayer : public Loss<ScoringLayer> {
 public:
  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index classes = count_classes(bottoms);
    const Index given = bottoms.size() > 2 ? bottoms[2].count() : weights_.count();
    if (weighting_ == Weighting::kByLabel && given != classes)
      fail("there are ", given, " class weights for ", classes, " classes");
    if (weighting_ == Weighting::kByMatrix && given != classes * classes)
      fail("the matrix of gains has ", given, " values, and ", classes, " classes need ",
           classes * classes);
    return {Shape(), bottoms[0]};
  }

  void forward(const Call& call) override {
    const Tensor& scores = call.bottoms[0];
    const float* weights = call.bottoms.size() > 2 ? call.bottoms[2].data() : weights_.data();
    const Index positions = view(call).positions();
    const ops::LossSum sum =
        sum_of(call, positions, normalization_.fixed(positions, outer_count(scores.shape)));
    const float* class_weights = weighting_ == Weighting::kByLabel ? weights : nullptr;
    if (is_plain()) {
      call.device.run(
          ops::SoftmaxLoss{.sum = sum,
                           .view = view(call),
                           .scores = scores.data(),
                           .labels = checked_labels(call),
                           .class_weights = class_weights,
                           .gains = weighting_ == Weighting::kByMatrix ? weights : nullptr});
    } else {
      call.device.run(ops::Softmax{.view = view(call), .x = scores.data(), .y = sum.errors});
      call.device.run(ops::FocalLoss{.sum = sum,
                                     .view = view(call),
                                     .scores = scores.data(),
                                     .labels = checked_labels(call),
                                     .class_weights = class_weights,
                                     .gamma = focus_.gamma,
                                     .smoothing = smoothing_,
                                     .alpha = focus_.alpha});
    }
    normalization_.all_reduce(call, sum);
    if (call.tops.size() > 1)
      call.device.run(
          ops::Softmax{.view = view(call), .x = scores.data(), .y = call.tops[1].data()});
  }

 protected:
  enum class Weighting { kNone, kByLabel, kByMatrix };

  struct Focus {
    float gamma = 0, alpha = 1;
  };

  SoftmaxLossLayer(const LayerSetup& setup, Arity bottoms, std::string_view block_with_axis)
      : Loss({.bottoms = bottoms, .tops = {1, 2}}, setup.block(block_with_axis),
             setup.block("loss_param")),
        normalization_(setup, "VALID") {
    traits_.needs_other_ranks = normalization_.needs_other_ranks();
    traits_.saves_in_place = setup.spec.tops.size() < 2;  // a second top needs the scores again
  }

  /// Reads the class weights and the label smoothing.
  void weigh_labels(const LayerSetup& setup, Focus focus) {
    const Settings loss = setup.block("loss_param");
    focus_ = focus;
    smoothing_ = loss.within("label_smoothing", 0, 1);
    traits_.saves_in_place &= is_plain();
    // The class weights come from caffe-jacinto's one field, or from SegNet's two.
    const bool segnet = loss.flag("weight_by_label_freqs");
    const std::vector<float> weights = loss.numbers(segnet ? "class_weighting" : "label_weights");
    if (segnet && weights.empty())
      loss.location("weight_by_label_freqs")
          .fail("weight_by_label_freqs needs a class_weighting for each class");
    if (weights.empty()) return;
    weighting_ = Weighting::kByLabel;
    weights_ = constant_tensor(setup.device, weights);
  }

  Weighting weighting_ = Weighting::kNone;
  OwnedTensor weights_;  ///< unused if the weights are bottom 2

 private:
  bool is_plain() const { return focus_.gamma == 0 && focus_.alpha == 1 && smoothing_ == 0; }

  LossNormalization normalization_;
  Focus focus_;
  float smoothing_ = 0;
};

}  // namespace caffe
