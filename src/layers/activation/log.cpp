#include "layers/activation/function_layer.hpp"

namespace caffe {

/// y = the logarithm of shift + scale x, to `base`.
class LogLayer final : public FunctionLayer {
 public:
  explicit LogLayer(const LayerSetup& setup)
      : FunctionLayer(function_of(setup.block("log_param"))) {}

 private:
  static ops::Function function_of(const Settings& settings) {
    if (settings.number("base") == 1) settings.location("base").fail("no logarithm has base 1");
    return {Kind::kLog, 1 / log_of_base(settings), 0, settings.number("scale"),
            settings.number("shift")};
  }

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx.affine(onnx("Log", {u}), f.a, 0);
  }
};

template LayerPointer create<LogLayer>(const LayerSetup&);

}  // namespace caffe
