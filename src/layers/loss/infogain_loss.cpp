#include "layers/loss/softmax_loss_layer.hpp"

namespace caffe {

/// loss = -sum(H[label, j] ln softmax(x)[j]) / normalizer. H is bottom 2, or the blob in `source`.
class InfogainLossLayer final : public SoftmaxLossLayer {
 public:
  explicit InfogainLossLayer(const LayerSetup& setup)
      : SoftmaxLossLayer(setup, {2, 3}, "infogain_loss_param") {
    weighting_ = Weighting::kByMatrix;
    if (setup.spec.bottoms.size() > 2) return;
    const Settings settings = setup.block("infogain_loss_param");
    weights_ = constant_tensor(setup.device, settings.location("source").with_context([&] {
      return read_binaryproto(settings.required_text("source")).values;
    }));
  }
};

template LayerPointer create<InfogainLossLayer>(const LayerSetup&);

}  // namespace caffe
