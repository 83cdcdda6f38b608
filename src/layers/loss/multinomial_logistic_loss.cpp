#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = -sum(ln x[label]) / N, where x holds probabilities.
class MultinomialLogisticLossLayer final : public PerSampleLossLayer {
 public:
  explicit MultinomialLogisticLossLayer(const LayerSetup& /*setup*/)
      : PerSampleLossLayer(Kind::kLikelihood) {}
};

template LayerPointer create<MultinomialLogisticLossLayer>(const LayerSetup&);

}  // namespace caffe
