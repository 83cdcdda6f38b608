#include "layers/fusion.hpp"
#include "layers/spatial/convolution_base.hpp"

namespace caffe {

/// Grouped, dilated cross-correlation with zero padding, plus a bias. Where no gradient flows, it
/// can take any epilogue.
class ConvolutionLayer final : public ConvolutionBase, public Fusable {
 public:
  explicit ConvolutionLayer(const LayerSetup& setup) : ConvolutionBase(setup, false) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    return ConvolutionBase::infer(without_residual(bottoms));
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return epilogue_ ? epilogue_->saved(infer(bottoms)[0]) : ConvolutionBase::saved(bottoms);
  }
  double multiply_adds(Shapes bottoms) const override {
    return ConvolutionBase::multiply_adds(without_residual(bottoms));
  }

  void forward(const Call& call) override {
    if (epilogue_) return forward_with(*epilogue_, call);
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& x = call.bottoms[i];
      const Tensor& y = call.tops[i];
      conv_op(x, y.shape)
          .convolve(call, x.data(), call.params[0].data(), data_or_null(call.params, 1), y.data());
    }
  }

  void backward(const Call& call) override {
    for (std::size_t i = 0; i < call.tops.size(); ++i) {
      const Tensor& dy = call.top_gradients[i];
      const ConvOp conv = conv_op(call.bottoms[i], dy.shape);
      add_bias_gradient(call, dy);
      if (const Tensor& dw = call.param_gradients[0])
        conv.add_weight_gradient(call, call.bottoms[i].data(), dy.data(), dw.data());
      if (const Tensor& dx = call.bottom_gradients[i])
        conv.convolve_transposed(call, dy.data(), call.params[0].data(), nullptr, dx.data());
    }
  }

  LayerPointer fuse(const Epilogue& next, Shapes bottoms, bool needs_gradient) const override {
    const std::optional<Epilogue> stages = epilogue_ ? epilogue_->then(next) : next;
    if (!stages || needs_gradient || layout_use(bottoms) != LayoutUse::kPrefersChannelsLast)
      return nullptr;
    const auto fused = std::make_shared<ConvolutionLayer>(*this);
    fused->epilogue_ = stages;
    fused->traits_.differentiable = false;
    return fused;
  }

 private:
  Shapes without_residual(Shapes bottoms) const { return epilogue_ ? bottoms.first(1) : bottoms; }

  void forward_with(const Epilogue& epilogue, const Call& call) const {
    const Tensor& x = call.bottoms[0];
    const Tensor& y = call.tops[0];
    const Tensors own = call.params.first(has_bias() ? 2 : 1);
    const ops::ChannelAffine tail =
        epilogue.prepare(call, call.params.subspan(own.size()), call.saved);
    call.device.run(ops::FusedConvolve{
        .convolve =
            conv_op(x, y.shape).operation(x.data(), own[0].data(), data_or_null(own, 1), y.data()),
        .epilogue = tail});
  }

  std::optional<Epilogue> epilogue_;
};

template LayerPointer create<ConvolutionLayer>(const LayerSetup&);

}  // namespace caffe
