#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(d^2 / 2 if |d| < 1, else |d| - 1/2) / N, for d = w (a - b). The weights w are
/// optional.
class SmoothL1LossLayer final : public DistanceLossLayer {
 public:
  explicit SmoothL1LossLayer(const LayerSetup& /*setup*/) : DistanceLossLayer(Kind::kSmooth, 3) {}
};

template LayerPointer create<SmoothL1LossLayer>(const LayerSetup&);

}  // namespace caffe
