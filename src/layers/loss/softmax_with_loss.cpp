#include "layers/loss/loss.hpp"
#include "layers/loss/scoring_layer.hpp"

namespace caffe {

/// loss = -sum(w[label] ln softmax(x)[label]) / normalizer. An optional second top gets the
/// softmax.
class SoftmaxWithLossLayer final : public Loss<ScoringLayer> {
 public:
  explicit SoftmaxWithLossLayer(const LayerSetup& setup)
      : Loss({.bottoms = {2, 2}, .tops = {1, 2}, .is_loss = true}, setup.block("softmax_param"),
             setup.block("loss_param")),
        normalization_(setup.block("loss_param"), "VALID") {
    // caffe-jacinto's field, or SegNet's pair.
    const Settings loss = setup.block("loss_param");
    const bool segnet = loss.flag("weight_by_label_freqs");
    const std::vector<float> weights = loss.numbers(segnet ? "class_weighting" : "label_weights");
    if (segnet && weights.empty())
      loss.place("weight_by_label_freqs")
          .fail("weight_by_label_freqs needs a class_weighting for each class");
    if (!weights.empty()) weights_ = constant_tensor(setup.device, weights);
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index classes = count_classes(bottoms);
    if (weights_ && weights_.count() != classes)
      fail("there are ", weights_.count(), " class weights for ", classes, " classes");
    return {Shape(), bottoms[0]};
  }

  void forward(const Call& call) override {
    const Tensor& scores = call.bottoms[0];
    const Index positions = view(call).positions();
    call.device.run(ops::SoftmaxLoss{
        sum_of(call, positions, normalization_.fixed(positions, outer_count(scores.shape))),
        view(call), scores.data(), checked_labels(call), weights_.data()});
    if (call.tops.size() > 1)
      call.device.run(ops::Softmax{view(call), scores.data(), call.tops[1].data()});
  }

 private:
  LossNormalization normalization_;
  OwnedTensor weights_;
};

template LayerPointer create<SoftmaxWithLossLayer>(const LayerSetup&);

}  // namespace caffe
