#include "layers/implement.hpp"

namespace caffe {

/// Each top is a copy of the bottom. A blob can have several readers without this layer.
class SplitLayer final : public Layer, public OnnxExportable {
 public:
  explicit SplitLayer(const LayerSetup& setup)
      : Layer({.tops = {1, Arity::kAny}}), copies_(setup.spec.tops.size()) {}

  std::vector<Shape> infer(Shapes bottoms) const override { return {copies_, bottoms[0]}; }

  void forward(const Call& call) override {
    for (const Tensor& y : call.tops) copy_values(call.device, call.bottoms[0], y);
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    copy_values(call.device, call.top_gradients[0], dx);
    for (const Tensor& dy : call.top_gradients.subspan(1))
      call.device.run(
          ops::WeightedSum{.count = dx.count(), .a = dx.data(), .b = dy.data(), .y = dx.data()});
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  Names to_onnx(OnnxBuilder& onnx) const override { return {copies_, onnx.bottoms[0]}; }

 private:
  std::size_t copies_;
};

template LayerPointer create<SplitLayer>(const LayerSetup&);

}  // namespace caffe
