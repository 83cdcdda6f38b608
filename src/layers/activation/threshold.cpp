#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = 1 if x > threshold, else 0. It has no gradient.
class ThresholdLayer final : public FunctionLayer {
 public:
  explicit ThresholdLayer(const LayerSetup& setup)
      : FunctionLayer({Kind::kStep, setup.block("threshold_param").number("threshold")}) {}

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx.to_float(onnx("Greater", {u, onnx.number(f.a)}));
  }
};

template LayerPointer create<ThresholdLayer>(const LayerSetup&);

}  // namespace caffe
