#include "layers/loss/softmax_loss_layer.hpp"

namespace caffe {

/// loss = -sum(H[label, j] ln softmax(x)[j]) / normalizer. H is bottom 2, or the blob in `source`.
class InfogainLossLayer final : public SoftmaxLossLayer {
 public:
  explicit InfogainLossLayer(const LayerSetup& setup)
      : SoftmaxLossLayer(setup, {2, 3}, "infogain_loss_param") {
    if (setup.spec.bottoms.size() > 2) return;
    const Settings settings = setup.block("infogain_loss_param");
    gains_ = constant_tensor(setup.device, settings.location("source").with_context([&] {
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
    compute(call, nullptr, gains_ ? gains_.data() : call.bottoms[2].data());
  }

 private:
  OwnedTensor gains_;
};

template LayerPointer create<InfogainLossLayer>(const LayerSetup&);

}  // namespace caffe
