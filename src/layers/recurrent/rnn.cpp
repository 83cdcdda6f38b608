#include "layers/linear/projection.hpp"
#include "layers/recurrent/recurrent_layer.hpp"

namespace caffe {

/// h = tanh of the one gate, and the top is tanh(Wo h + bo).
class RnnLayer final : public RecurrentLayer, public OnnxExportable {
 public:
  explicit RnnLayer(const LayerSetup& setup) : RecurrentLayer(setup, false) {}

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    std::vector<ParameterSpec> specs = RecurrentLayer::parameters(bottoms);
    specs.insert(specs.end(), {weights({units(), units()}), bias(units())});
    return specs;
  }

  /// The last tensor holds h, the gradient of the output's pre-activation, and the gradient of h.
  std::vector<TensorType> saved(Shapes bottoms) const override {
    std::vector<TensorType> types = RecurrentLayer::saved(bottoms);
    types.push_back({{3, infer(bottoms)[0].count()}});
    return types;
  }

  void forward(const Call& call) override {
    const Tensor& y = call.tops[0];
    const Tensor& h = call.saved.back();
    recur(call, h);
    output(call).forward(h.data(), y.data());
    call.device.run(ops::Tanh{.count = y.count(), .x = y.data(), .y = y.data()});
  }

  void backward(const Call& call) override {
    const Tensor& y = call.tops[0];
    float* h = call.saved.back().data();
    float* dsum = h + y.count();
    float* dh = dsum + y.count();
    call.device.run(ops::TanhBackward{
        .count = y.count(), .y = y.data(), .dy = call.top_gradients[0].data(), .dx = dsum});
    output(call).backward(h, dsum, dh);
    recur_backward(call, dh);
  }

  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true, .labels = true, .tops = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name h = recurrence_to_onnx(onnx, "RNN", {0});
    const Name product = onnx("MatMul", {h, onnx("Transpose", {onnx.parameter(3)})});
    return {onnx("Tanh", {onnx("Add", {product, onnx.parameter(4)})})};
  }

 private:
  Projection output(const Call& call) const {
    return {call, call.params.size() - 2, call.tops[0].count() / units(), call.params.size() - 1};
  }
};

template LayerPointer create<RnnLayer>(const LayerSetup&);

}  // namespace caffe
