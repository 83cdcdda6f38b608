#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(ln(1 + e^x) - t x) / normalizer, with a target t from 0 to 1 for each element.
class SigmoidCrossEntropyLossLayer final : public Loss<> {
 public:
  explicit SigmoidCrossEntropyLossLayer(const LayerSetup& setup)
      : Loss({.bottoms = {2, 2}}),
        normalization_(setup, "BATCH_SIZE"),
        has_ignored_(setup.block("loss_param").has("ignore_label")),
        ignored_(static_cast<float>(setup.block("loss_param").integer("ignore_label"))) {
    traits_.needs_other_ranks = normalization_.needs_other_ranks();
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_same_sizes(bottoms);
    return {Shape()};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const ops::LossSum sum = sum_of(call, x.count(), normalization_.fixed(x.count(), x.shape[0]));
    call.device.run(
        ops::SigmoidLoss{.sum = sum,
                         .scores = x.data(),
                         .targets = {call.bottoms[1].data(), 2, has_ignored_, ignored_}});
    normalization_.all_reduce(call, sum);
  }

  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }

 private:
  LossNormalization normalization_;
  bool has_ignored_;
  float ignored_;
};

template LayerPointer create<SigmoidCrossEntropyLossLayer>(const LayerSetup&);

}  // namespace caffe
