#include "layers/activation/curve_layer.hpp"
#include "layers/dialect_export.hpp"

namespace caffe {

/// y = x tanh(ln(1 + e^x)).
class MishLayer final : public CurveLayer, public DialectExportable {
 public:
  explicit MishLayer(const LayerSetup& /*setup*/) : CurveLayer(Curve::kMish) {}

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob& x = target.bottoms[0];
    target.replace_with(
        target.eltwise("PROD", x, target.activation("TanH", target.activation("BNLL", x))));
  }

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("Mul", {u, onnx("Tanh", {onnx("Softplus", {u})})});
  }
};

template LayerPointer create<MishLayer>(const LayerSetup&);

}  // namespace caffe
