#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = 1 / (1 + e^-x).
class SigmoidLayer final : public FunctionLayer {
 public:
  explicit SigmoidLayer(const LayerSetup& setup) : FunctionLayer({Kind::kSigmoid}) {
    setup.block("sigmoid_param");
  }

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Sigmoid", {u});
  }
};

template LayerPointer create<SigmoidLayer>(const LayerSetup&);

}  // namespace caffe
