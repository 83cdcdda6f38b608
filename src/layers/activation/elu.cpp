#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = x if x > 0, else alpha (e^x - 1).
class EluLayer final : public FunctionLayer {
 public:
  explicit EluLayer(const LayerSetup& setup)
      : FunctionLayer({Kind::kElu, setup.block("elu_param").number("alpha")}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx("Elu", {u}, {{"alpha", f.a}});
  }
};

template LayerPointer create<EluLayer>(const LayerSetup&);

}  // namespace caffe
