#include "layers/activation/function_layer.hpp"

namespace caffe {

/// The error function.
class ErfLayer final : public FunctionLayer {
 public:
  explicit ErfLayer(const LayerSetup& /*setup*/) : FunctionLayer({Kind::kErf}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Erf", {u});
  }
};

template LayerPointer create<ErfLayer>(const LayerSetup&);

}  // namespace caffe
