#include "layers/loss/softmax_loss_layer.hpp"

namespace caffe {

/// loss = -sum(w[label] ln softmax(x)[label]) / normalizer. An optional second top gets the
/// softmax.
class SoftmaxWithLossLayer final : public SoftmaxLossLayer {
 public:
  explicit SoftmaxWithLossLayer(const LayerSetup& setup)
      : SoftmaxLossLayer(setup, {2, 2}, "softmax_param") {
    // The class weights come from caffe-jacinto's one field, or from SegNet's two.
    const Settings loss = setup.block("loss_param");
    const bool segnet = loss.flag("weight_by_label_freqs");
    const std::vector<float> weights = loss.numbers(segnet ? "class_weighting" : "label_weights");
    if (segnet && weights.empty())
      loss.location("weight_by_label_freqs")
          .fail("weight_by_label_freqs needs a class_weighting for each class");
    if (weights.empty()) return;
    weighting_ = Weighting::kByLabel;
    weights_ = constant_tensor(setup.device, weights);
  }
};

template LayerPointer create<SoftmaxWithLossLayer>(const LayerSetup&);

}  // namespace caffe
