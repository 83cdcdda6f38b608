#include "layers/loss/loss.hpp"

namespace caffe {

/// loss = sum(max(0, 1 - t x)) / N, with each term squared for the L2 norm. t is 1 for the label's
/// class, and -1 for the others.
class HingeLossLayer final : public PerSampleLossLayer {
 public:
  explicit HingeLossLayer(const LayerSetup& setup)
      : PerSampleLossLayer(setup.block("hinge_loss_param").text("norm") == "L1"
                               ? Kind::kHinge
                               : Kind::kSquaredHinge) {}
};

template LayerPointer create<HingeLossLayer>(const LayerSetup&);

}  // namespace caffe
