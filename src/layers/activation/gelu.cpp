#include <numbers>

#include "layers/activation/curve_layer.hpp"
#include "layers/dialect_export.hpp"

namespace caffe {

/// y = x (1 + erf(x / sqrt 2)) / 2, or with `approximate` a tanh in place of the erf.
class GeluLayer final : public CurveLayer, public DialectExportable {
 public:
  explicit GeluLayer(const LayerSetup& setup)
      : CurveLayer(setup.block("gelu_param").flag("approximate") ? Curve::kTanhGelu
                                                                 : Curve::kGelu) {}

  void to_dialect(DialectExport& target) const override {
    if (function().curve == Curve::kGelu)
      target.refuse("GELU layer, and can only build its approximate form");
    // (1 + tanh u) / 2 is the sigmoid of 2 u.
    const ExportedBlob& x = target.bottoms[0];
    const float slope = 2 * ops::kGeluSlope;
    const ExportedBlob factor =
        target.power(target.power(x, 1, 0, 2), ops::kGeluCubic * slope, slope);
    target.replace_with(
        target.eltwise("PROD", x, target.activation("Sigmoid", target.eltwise("PROD", x, factor))));
  }

 private:
  // Operator set 17 has no Gelu. These are the forms that PyTorch writes, which runtimes recognize.
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    Name odd;
    if (f.curve == Curve::kGelu) {
      odd = onnx("Erf", {onnx("Div", {u, onnx.number(std::numbers::sqrt2_v<float>)})});
    } else {
      const Name cubic = onnx.affine(onnx("Pow", {u, onnx.number(3)}), ops::kGeluCubic, 0);
      odd = onnx("Tanh", {onnx.affine(onnx("Add", {u, cubic}), ops::kGeluSlope, 0)});
    }
    return onnx.affine(onnx("Mul", {u, onnx.affine(odd, 1, 1)}), 0.5F, 0);
  }
};

template LayerPointer create<GeluLayer>(const LayerSetup&);

}  // namespace caffe
