#include "layers/spatial/convolution_base.hpp"

namespace caffe {

/// The transpose of the convolution that maps top to bottom, plus a bias.
class DeconvolutionLayer final : public ConvolutionBase {
 public:
  explicit DeconvolutionLayer(const LayerSetup& setup) : ConvolutionBase(setup, true) {}

  void forward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& x = call.bottoms[i];
      const Tensor& y = call.tops[i];
      conv_op(x, y.shape)
          .convolve_transposed(call, x.data(), call.params[0].data(), data_or_null(call.params, 1),
                               y.data());
    }
  }

  void backward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& dy = call.top_gradients[i];
      const ConvOp conv = conv_op(call.bottoms[i], dy.shape);
      add_bias_gradient(call, dy);
      if (const Tensor& dw = call.param_gradients[0])
        conv.add_weight_gradient(call, dy.data(), call.bottoms[i].data(), dw.data());
      if (const Tensor& dx = call.bottom_gradients[i])
        conv.convolve(call, dy.data(), call.params[0].data(), nullptr, dx.data());
    }
  }
};

template LayerPointer create<DeconvolutionLayer>(const LayerSetup&);

}  // namespace caffe
