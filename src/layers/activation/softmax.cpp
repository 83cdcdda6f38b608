#include "ops/softmax.hpp"

#include "layers/implement.hpp"

namespace caffe {

/// y = exp x / sum(exp x) along `axis`.
class SoftmaxLayer final : public Layer, public OnnxExportable {
 public:
  explicit SoftmaxLayer(const LayerSetup& setup)
      : Layer({.in_place = true}), axis_(setup.block("softmax_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    axis_.in(bottoms[0]);
    return {bottoms[0]};
  }

  void forward(const Call& call) override {
    const Tensor& y = call.tops[0];
    call.device.run(ops::Softmax{
        .view = y.around(axis_.in(y.shape)), .x = call.bottoms[0].data(), .y = y.data()});
  }

  void backward(const Call& call) override {
    const Tensor& y = call.tops[0];
    call.device.run(ops::SoftmaxBackward{.view = y.around(axis_.in(y.shape)),
                                         .y = y.data(),
                                         .dy = call.top_gradients[0].data(),
                                         .dx = call.bottom_gradients[0].data()});
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.tops = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Softmax", onnx.bottoms, {{"axis", axis_.in(onnx.shapes[0])}})};
  }

 private:
  AxisSetting axis_;
};

template LayerPointer create<SoftmaxLayer>(const LayerSetup&);

}  // namespace caffe
