#include "layers/spatial/convolution_base.hpp"

namespace caffe {

/// Grouped, dilated cross-correlation with zero padding, plus a bias.
class ConvolutionLayer final : public ConvolutionBase {
 public:
  explicit ConvolutionLayer(const LayerSetup& setup) : ConvolutionBase(setup, false) {}

  void forward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& x = call.bottoms[i];
      const Tensor& y = call.tops[i];
      conv_op(x, y.shape)
          .convolve(call, x.data(), call.params[0].data(), data_or_null(call.params, 1), y.data());
    }
  }

  bool can_finish_with_affine(Shapes bottoms) const override {
    return layout_use(bottoms) == LayoutUse::kPrefersChannelsLast;
  }
  void forward_then(const Call& call, const ops::ChannelAffine& affine) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& y = call.tops[0];
    call.device.run(
        conv_op(x, y.shape)
            .operation(x.data(), call.params[0].data(), data_or_null(call.params, 1), y.data()),
        affine);
  }

  void backward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& dy = call.top_gradients[i];
      const ConvOp passes = conv_op(call.bottoms[i], dy.shape);
      add_bias_gradient(call, dy);
      if (const Tensor& dw = call.param_gradients[0])
        passes.add_weight_gradient(call, call.bottoms[i].data(), dy.data(), dw.data());
      if (const Tensor& dx = call.bottom_gradients[i])
        passes.convolve_transposed(call, dy.data(), call.params[0].data(), nullptr, dx.data());
    }
  }
};

template LayerPointer create<ConvolutionLayer>(const LayerSetup&);

}  // namespace caffe
