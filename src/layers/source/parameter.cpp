#include "layers/implement.hpp"

namespace caffe {

/// The top is a learned blob of `shape`, zero at first.
class ParameterLayer final : public Layer, public OnnxExportable {
 public:
  explicit ParameterLayer(const LayerSetup& setup)
      : Layer({.bottoms = {0, 0}}),
        shape_(setup.block("parameter_param").block("shape").integers("dim")) {}

  std::vector<Shape> infer(Shapes /*bottoms*/) const override { return {shape_}; }
  std::vector<ParameterSpec> parameters(Shapes /*bottoms*/) const override {
    return {{shape_, Filler()}};
  }

  void forward(const Call& call) override {
    copy_values(call.device, call.params[0], call.tops[0]);
  }
  void backward(const Call& call) override {
    float* sum = call.param_gradients[0].data();
    call.device.run(ops::WeightedSum{
        .count = shape_.count(), .a = sum, .b = call.top_gradients[0].data(), .y = sum});
  }

  Names to_onnx(OnnxBuilder& onnx) const override { return {onnx.parameter(0)}; }

 private:
  Shape shape_;
};

template LayerPointer create<ParameterLayer>(const LayerSetup&);

}  // namespace caffe
