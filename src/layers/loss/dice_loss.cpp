#include "layers/loss/loss.hpp"
#include "ops/dice.hpp"

namespace caffe {

/// loss = the mean over the classes of 1 - (2 sum(p t) + smooth) / (sum(p + t) + smooth), where p
/// is the softmax of the scores and t the one-hot labels. The sums are over the whole batch, on all
/// ranks. A class with no label in it counts as 0.
class DiceLossLayer final : public Loss<ScoringLayer> {
 public:
  explicit DiceLossLayer(const LayerSetup& setup)
      : Loss({.bottoms = {2, 2}, .needs_other_ranks = setup.shard.ranks > 1},
             setup.block("dice_loss_param"), setup.block("loss_param")),
        smooth_(setup.block("dice_loss_param").within("smooth", 0, 1e30F)) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    count_classes(bottoms);
    return {Shape()};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    std::vector<TensorType> types = Loss::saved(bottoms);
    types.push_back({.shape = {count_classes(bottoms), 2}, .element = Element::kFloat64});
    return types;
  }

  void forward(const Call& call) override {
    const ops::LossSum sum = sum_of(call, 0, 0);
    const Tensor& sums = call.saved.back();
    const ops::DiceArguments dice{.view = view(call),
                                  .labels = checked_labels(call),
                                  .probabilities = sum.errors,
                                  .sums = static_cast<ops::SumPair*>(sums.address)};
    call.device.run(ops::Softmax{.view = dice.view, .x = call.bottoms[0].data(), .y = sum.errors});
    call.device.run(ops::DiceSums{.dice = dice});
    if (call.ranks != nullptr) call.ranks->all_reduce(sums);
    call.device.run(ops::DiceLoss{.dice = dice,
                                  .smooth = smooth_,
                                  .ranks = static_cast<float>(shard_of(call.ranks).ranks),
                                  .loss = sum.loss,
                                  .normalizer = sum.normalizer});
    if (call.has_backward) call.device.run(ops::DiceErrors{dice});
  }

 private:
  float smooth_;
};

template LayerPointer create<DiceLossLayer>(const LayerSetup&);

}  // namespace caffe
