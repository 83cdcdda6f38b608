#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = |x|.
class AbsValLayer final : public FunctionLayer {
 public:
  explicit AbsValLayer(const LayerSetup& /*setup*/) : FunctionLayer({Kind::kAbs}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Abs", {u});
  }
};

template LayerPointer create<AbsValLayer>(const LayerSetup&);

}  // namespace caffe
