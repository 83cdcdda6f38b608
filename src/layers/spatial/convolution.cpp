#include "layers/implement.hpp"
#include "layers/spatial/convolution_base.hpp"

namespace caffe {

/// Grouped, dilated cross-correlation with zero padding, plus a bias.
class ConvolutionLayer final : public ConvolutionBase {
 public:
  explicit ConvolutionLayer(const LayerSetup& setup) : ConvolutionBase(setup, false) {}
};

template LayerPointer create<ConvolutionLayer>(const LayerSetup&);

}  // namespace caffe
