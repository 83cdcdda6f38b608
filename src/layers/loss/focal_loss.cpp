#include "layers/loss/softmax_loss_layer.hpp"

namespace caffe {

/// loss = -alpha sum(w[label] (1 - p)^gamma ln p) / normalizer, where p = softmax(x)[label]. An
/// optional second top gets the softmax.
class FocalLossLayer final : public SoftmaxLossLayer {
 public:
  explicit FocalLossLayer(const LayerSetup& setup)
      : SoftmaxLossLayer(setup, {2, 2}, "focal_loss_param") {
    const Settings settings = setup.block("focal_loss_param");
    weigh_labels(setup, {settings.within("gamma", 0, 100), settings.within("alpha", 0)});
  }
};

template LayerPointer create<FocalLossLayer>(const LayerSetup&);

}  // namespace caffe
