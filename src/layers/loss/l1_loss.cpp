#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(|a - b|) / N.
class L1LossLayer final : public DistanceLossLayer {
 public:
  explicit L1LossLayer(const LayerSetup& /*setup*/) : DistanceLossLayer(Kind::kAbsolute, 2) {}
};

template LayerPointer create<L1LossLayer>(const LayerSetup&);

}  // namespace caffe
