#include "layers/implement.hpp"
#include "ops/elementwise.hpp"

namespace caffe {

/// y = tanh x.
class TanhLayer final : public ElementwiseLayer, public OnnxExportable {
 public:
  explicit TanhLayer(const LayerSetup& setup) { setup.block("tanh_param"); }

  void forward(const Call& call) override {
    const Tensor& y = call.tops[0];
    call.device.run(ops::Tanh{.count = y.count(), .x = call.bottoms[0].data(), .y = y.data()});
  }

  void backward(const Call& call) override {
    const Tensor& y = call.tops[0];
    call.device.run(ops::TanhBackward{.count = y.count(),
                                      .y = y.data(),
                                      .dy = call.top_gradients[0].data(),
                                      .dx = call.bottom_gradients[0].data()});
  }

  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.tops = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override { return {onnx("Tanh", onnx.bottoms)}; }
};

template LayerPointer create<TanhLayer>(const LayerSetup&);

}  // namespace caffe
