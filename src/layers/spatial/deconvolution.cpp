#include "layers/implement.hpp"
#include "layers/spatial/convolution_base.hpp"

namespace caffe {

/// The transpose of the convolution that maps top to bottom, plus a bias.
class DeconvolutionLayer final : public ConvolutionBase {
 public:
  explicit DeconvolutionLayer(const LayerSetup& setup) : ConvolutionBase(setup, true) {}
};

template LayerPointer create<DeconvolutionLayer>(const LayerSetup&);

}  // namespace caffe
