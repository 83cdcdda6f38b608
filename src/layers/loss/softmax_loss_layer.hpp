#pragma once

#include "layers/loss/loss.hpp"
#include "layers/loss/scoring_layer.hpp"

namespace caffe {

/// The base of the losses on the softmax of their scores, which an optional second top gets.
class SoftmaxLossLayer : public Loss<ScoringLayer> {
 public:
  bool needs_other_ranks() const override { return normalization_.needs_other_ranks(); }

 protected:
  SoftmaxLossLayer(const LayerSetup& setup, Arity bottoms, std::string_view block_with_axis)
      : Loss({.bottoms = bottoms, .tops = {1, 2}, .is_loss = true}, setup.block(block_with_axis),
             setup.block("loss_param")),
        normalization_(setup, "VALID") {}

  /// Both arrays are optional; see ops::SoftmaxLoss.
  void compute(const Call& call, const float* class_weights, const float* gains) const {
    const Tensor& scores = call.bottoms[0];
    const Index positions = view(call).positions();
    const ops::LossSum sum =
        sum_of(call, positions, normalization_.fixed(positions, outer_count(scores.shape)));
    call.device.run(ops::SoftmaxLoss{sum, view(call), scores.data(), checked_labels(call),
                                     class_weights, gains});
    normalization_.all_reduce(call, sum);
    if (call.tops.size() > 1)
      call.device.run(ops::Softmax{view(call), scores.data(), call.tops[1].data()});
  }

 private:
  LossNormalization normalization_;
};

}  // namespace caffe
