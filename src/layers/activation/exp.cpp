#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = base^(shift + scale x).
class ExpLayer final : public FunctionLayer {
 public:
  explicit ExpLayer(const LayerSetup& setup)
      : FunctionLayer(function_of(setup.block("exp_param"))) {}

 private:
  static ops::Function function_of(const Settings& settings) {
    const float factor = log_of_base(settings);
    return {.kind = Kind::kExp,
            .scale = factor * settings.number("scale"),
            .shift = factor * settings.number("shift")};
  }

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Exp", {u});
  }
};

template LayerPointer create<ExpLayer>(const LayerSetup&);

}  // namespace caffe
