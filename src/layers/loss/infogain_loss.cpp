#include "layers/loss/loss.hpp"
#include "layers/loss/scoring_layer.hpp"

namespace caffe {

/// loss = -sum(H[label, j] ln softmax(x)[j]) / normalizer. H is bottom 2, or the blob in `source`.
class InfogainLossLayer final : public Loss<ScoringLayer> {
 public:
  explicit InfogainLossLayer(const LayerSetup& setup)
      : Loss({.bottoms = {2, 3}, .tops = {1, 2}, .is_loss = true},
             setup.block("infogain_loss_param"), setup.block("loss_param")),
        normalization_(setup.block("loss_param"), "VALID") {
    if (setup.spec.bottoms.size() > 2) return;
    const Settings settings = setup.block("infogain_loss_param");
    gains_ = constant_tensor(setup.device, settings.place("source").blame([&] {
      return read_binaryproto(settings.required_text("source")).values;
    }));
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index classes = count_classes(bottoms);
    const Index gains = bottoms.size() > 2 ? bottoms[2].count() : gains_.count();
    if (gains != classes * classes)
      fail("the matrix of gains has ", gains, " values, and ", classes, " classes need ",
           classes * classes);
    return {Shape(), bottoms[0]};
  }

  void forward(const Call& call) override {
    const Tensor& scores = call.bottoms[0];
    const Index positions = view(call).positions();
    call.device.run(ops::SoftmaxLoss{
        sum_of(call, positions, normalization_.fixed(positions, outer_count(scores.shape))),
        view(call), scores.data(), checked_labels(call), nullptr,
        gains_ ? gains_.data() : call.bottoms[2].data()});
    if (call.tops.size() > 1)
      call.device.run(ops::Softmax{view(call), scores.data(), call.tops[1].data()});
  }

 private:
  LossNormalization normalization_;
  OwnedTensor gains_;
};

template LayerPointer create<InfogainLossLayer>(const LayerSetup&);

}  // namespace caffe
