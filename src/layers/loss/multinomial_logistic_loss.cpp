#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = -sum(ln x[label]) / N, where x holds probabilities.
class MultinomialLogisticLossLayer final : public ClassLossLayer {
 public:
  explicit MultinomialLogisticLossLayer(const LayerSetup& /*setup*/)
      : ClassLossLayer(Kind::kLikelihood) {}
};

template LayerPointer create<MultinomialLogisticLossLayer>(const LayerSetup&);

}  // namespace caffe
