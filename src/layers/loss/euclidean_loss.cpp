#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum((a - b)^2) / 2N.
class EuclideanLossLayer final : public DistanceLossLayer {
 public:
  explicit EuclideanLossLayer(const LayerSetup& /*setup*/) : DistanceLossLayer(Kind::kSquared, 2) {}
};

template LayerPointer create<EuclideanLossLayer>(const LayerSetup&);

}  // namespace caffe
