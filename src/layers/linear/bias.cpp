#include "layers/linear/broadcast.hpp"
#include "ops/channel.hpp"

namespace caffe {

/// y = x + b.
class BiasLayer final : public Layer {
 public:
  explicit BiasLayer(const LayerSetup& setup)
      : Layer({.bottoms = {1, 2}, .in_place = true}),
        broadcast_(setup.block("bias_param")),
        filler_(Filler::read(setup.block("bias_param"), "filler")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    broadcast_.operand_shape(bottoms);
    return {bottoms[0]};
  }

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    if (bottoms.size() > 1) return {};
    return {{broadcast_.operand_shape(bottoms), filler_}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& b = Broadcast::operand(call.bottoms, call.params);
    call.device.run(ops::ChannelAffine{
        broadcast_.view(x, b.shape), x.data(), {.shift = b.data()}, call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const AxisView view = broadcast_.view(dy, Broadcast::operand(call.bottoms, call.params).shape);
    call.device.run(ops::ChannelSum{view, dy.data(), nullptr, Broadcast::operand_gradient(call)});
  }

  bool has_identity_gradient(std::size_t bottom) const override { return bottom == 0; }
  LayoutUse layout_use(Shapes bottoms) const override { return broadcast_.layout_use(bottoms); }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Add", {onnx.bottoms[0], broadcast_.operand_to_onnx(onnx)})};
  }

 private:
  Broadcast broadcast_;
  Filler filler_;
};

template LayerPointer create<BiasLayer>(const LayerSetup&);

}  // namespace caffe
