#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = x tanh(ln(1 + e^x)).
class MishLayer final : public FunctionLayer {
 public:
  explicit MishLayer(const LayerSetup& /*setup*/) : FunctionLayer({Kind::kMish}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Mul", {u, onnx("Tanh", {onnx("Softplus", {u})})});
  }
};

template LayerPointer create<MishLayer>(const LayerSetup&);

}  // namespace caffe
