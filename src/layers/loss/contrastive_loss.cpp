#include "layers/loss/loss.hpp"

namespace caffe {

/// For pairs at distance d: the mean of d^2 / 2 if bottom 2 marks them as similar, and of
/// max(margin - d, 0)^2 / 2 if not.
class ContrastiveLossLayer final : public Loss<> {
 public:
  explicit ContrastiveLossLayer(const LayerSetup& setup)
      : Loss({.bottoms = {3, 3}}),
        margin_(setup.block("contrastive_loss_param").number("margin")),
        legacy_(setup.block("contrastive_loss_param").flag("legacy_version")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_same_sizes(bottoms.first(2));
    if (bottoms[2].count() != bottoms[0][0])
      fail("there are ", bottoms[0][0], " pairs, but their flags have shape ", bottoms[2]);
    return {Shape()};
  }

  void forward(const Call& call) override {
    const Tensor& a = call.bottoms[0];
    const Index pairs = a.shape[0];
    call.device.run(ops::ContrastiveLoss{.sum = sum_of(call, pairs, pairs),
                                         .width = a.count() / pairs,
                                         .a = a.data(),
                                         .b = call.bottoms[1].data(),
                                         .alike = call.bottoms[2].data(),
                                         .margin = margin_,
                                         .legacy = legacy_});
  }

  Role role(std::size_t bottom) const override { return bottom < 2 ? Role::kData : Role::kLabels; }

 private:
  float margin_;
  bool legacy_;
};

template LayerPointer create<ContrastiveLossLayer>(const LayerSetup&);

}  // namespace caffe
