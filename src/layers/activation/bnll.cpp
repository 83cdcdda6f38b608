#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = ln(1 + e^x).
class BnllLayer final : public FunctionLayer {
 public:
  explicit BnllLayer(const LayerSetup& /*setup*/) : FunctionLayer({Kind::kSoftplus}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Softplus", {u});
  }
};

template LayerPointer create<BnllLayer>(const LayerSetup&);

}  // namespace caffe
