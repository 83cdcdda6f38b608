#include "layers/activation/curve_layer.hpp"
#include "layers/dialect_export.hpp"

namespace caffe {

/// y = x sigmoid(beta x).
class SwishLayer final : public CurveLayer, public DialectExportable {
 public:
  explicit SwishLayer(const LayerSetup& setup)
      : CurveLayer(function_of(setup.block("swish_param").number("beta"))) {}

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob& x = target.bottoms[0];
    target.replace_with(
        target.eltwise("PROD", x, target.activation("Sigmoid", target.power(x, function().a, 0))));
  }

 private:
  static ops::Function function_of(float beta) {
    return beta == 1 ? ops::Function::of(Curve::kSwish) : ops::Function{Kind::kSwish, beta};
  }

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx("Mul", {u, onnx("Sigmoid", {onnx.affine(u, f.a, 0)})});
  }
};

template LayerPointer create<SwishLayer>(const LayerSetup&);

}  // namespace caffe
