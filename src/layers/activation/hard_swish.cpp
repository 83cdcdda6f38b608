#include "layers/activation/curve_layer.hpp"
#include "layers/dialect_rewrites.hpp"

namespace caffe {

/// y = x times x / 6 + 1 / 2, with that factor limited to between 0 and 1.
class HardSwishLayer final : public CurveLayer, public DialectExportable {
 public:
  explicit HardSwishLayer(const LayerSetup& /*setup*/) : CurveLayer(Curve::kHardSwish) {}

  void to_dialect(DialectExport& target) const override {
    const ExportedBlob& x = target.bottoms[0];
    const ExportedBlob gate = rewrite::clip(target, target.power(x, 1.0F / 6, 0.5F), 0, 1);
    target.replace_with(target.eltwise("PROD", x, gate));
  }

 private:
  Name function_to_onnx(OnnxBuilder& onnx, const Name& u,
                        const ops::Function& /*f*/) const override {
    return onnx("HardSwish", {u});
  }
};

template LayerPointer create<HardSwishLayer>(const LayerSetup&);

}  // namespace caffe
