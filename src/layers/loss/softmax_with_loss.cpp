#include "layers/loss/softmax_loss_layer.hpp"

namespace caffe {

/// loss = -sum(w[label] ln softmax(x)[label]) / normalizer. An optional second top gets the
/// softmax.
class SoftmaxWithLossLayer final : public SoftmaxLossLayer {
 public:
  explicit SoftmaxWithLossLayer(const LayerSetup& setup)
      : SoftmaxLossLayer(setup, {2, 2}, "softmax_param") {
    weigh_labels(setup, {});
  }
};

template LayerPointer create<SoftmaxWithLossLayer>(const LayerSetup&);

}  // namespace caffe
