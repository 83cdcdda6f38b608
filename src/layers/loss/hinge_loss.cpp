#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(max(0, 1 - t x)) / N, or that of the squares, where t is 1 for the label's class,
/// else -1.
class HingeLossLayer final : public ClassLossLayer {
 public:
  explicit HingeLossLayer(const LayerSetup& setup)
      : ClassLossLayer(setup.block("hinge_loss_param").text("norm") == "L1" ? Kind::kHinge
                                                                            : Kind::kSquaredHinge) {
  }
};

template LayerPointer create<HingeLossLayer>(const LayerSetup&);

}  // namespace caffe
