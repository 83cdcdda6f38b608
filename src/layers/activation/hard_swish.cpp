#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = x times x / 6 + 1 / 2, with that factor limited to between 0 and 1.
class HardSwishLayer final : public FunctionLayer {
 public:
  explicit HardSwishLayer(const LayerSetup& /*setup*/) : FunctionLayer({Kind::kHardSwish}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("HardSwish", {u});
  }
};

template LayerPointer create<HardSwishLayer>(const LayerSetup&);

}  // namespace caffe
