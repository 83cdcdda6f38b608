#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = (shift + scale x)^power.
class PowerLayer final : public FunctionLayer {
 public:
  explicit PowerLayer(const LayerSetup& setup)
      : FunctionLayer(function_of(setup.block("power_param"))) {}

 private:
  static ops::Function function_of(const Settings& settings) {
    return {Kind::kPower, settings.number("power"), 0, settings.number("scale"),
            settings.number("shift")};
  }

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return f.a == 1 ? u : onnx("Pow", {u, onnx.number(f.a)});
  }
};

template LayerPointer create<PowerLayer>(const LayerSetup&);

}  // namespace caffe
