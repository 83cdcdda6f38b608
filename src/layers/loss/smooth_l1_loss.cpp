#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(v f(u (a - b))) / N, where f(d) = sigma^2 d^2 / 2 if |d| < 1 / sigma^2, and else
/// |d| - 1 / (2 sigma^2). The inside weights u and the outside weights v are optional.
class SmoothL1LossLayer final : public DistanceLossLayer {
 public:
  explicit SmoothL1LossLayer(const LayerSetup& setup) : DistanceLossLayer(Kind::kSmooth, 4) {
    const Settings settings = setup.block("smooth_l1_loss_param");
    const float sigma = settings.number("sigma");
    curvature_ = sigma * sigma;
    if (!std::isnormal(curvature_))
      settings.location("sigma").fail("sigma is ", sigma, "; it must be finite, and not 0");
  }
};

template LayerPointer create<SmoothL1LossLayer>(const LayerSetup&);

}  // namespace caffe
