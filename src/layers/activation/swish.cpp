#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = x sigmoid(beta x).
class SwishLayer final : public FunctionLayer {
 public:
  explicit SwishLayer(const LayerSetup& setup)
      : FunctionLayer({Kind::kSwish, setup.block("swish_param").number("beta")}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx("Mul", {u, onnx("Sigmoid", {onnx.affine(u, f.a, 0)})});
  }
};

template LayerPointer create<SwishLayer>(const LayerSetup&);

}  // namespace caffe
