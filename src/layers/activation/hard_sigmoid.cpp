#include "layers/activation/function_layer.hpp"
#include "layers/dialect_rewrites.hpp"

namespace caffe {

/// alpha x + beta, limited to between 0 and 1.
class HardSigmoidLayer final : public FunctionLayer, public DialectExportable {
 public:
  explicit HardSigmoidLayer(const LayerSetup& setup)
      : FunctionLayer({.kind = Kind::kClip,
                       .a = 0,
                       .b = 1,
                       .scale = setup.block("hard_sigmoid_param").number("alpha"),
                       .shift = setup.block("hard_sigmoid_param").number("beta")}) {}

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob u = target.power(target.bottoms[0], function().scale, function().shift);
    target.replace_with(rewrite::clip(target, u, 0, 1));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {function_to_onnx(onnx, onnx.bottoms[0], function())};
  }

 private:
  // ONNX's operator applies the scale and the shift itself.
  Name function_to_onnx(OnnxBuilder& onnx, const Name& x, const ops::Function& f) const override {
    return onnx("HardSigmoid", {x}, {{"alpha", f.scale}, {"beta", f.shift}});
  }
};

template LayerPointer create<HardSigmoidLayer>(const LayerSetup&);

}  // namespace caffe
