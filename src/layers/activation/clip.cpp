#include "layers/activation/function_layer.hpp"
#include "layers/dialect_rewrites.hpp"
#include "layers/fusion.hpp"

namespace caffe {

/// x, limited to between min and max.
class ClipLayer final : public FunctionLayer, public Fusable, public DialectExportable {
 public:
  explicit ClipLayer(const LayerSetup& setup)
      : FunctionLayer(function_of(setup.block("clip_param"))) {}

  std::optional<Epilogue> as_epilogue(Shapes /*bottoms*/) const override {
    return Epilogue{.activation =
                        ops::Activation{.clips = true, .low = function().a, .high = function().b}};
  }

  void to_dialect(DialectExport& target) const override {
    target.replace_with(rewrite::clip(target, target.bottoms[0], function().a, function().b));
  }

 private:
  static ops::Function function_of(const Settings& settings) {
    if (!settings.has("min") || settings.number("min") > settings.number("max"))
      settings.location().fail("it needs a min, and a max that is no lower");
    return {Kind::kClip, settings.number("min"), settings.number("max")};
  }

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    return onnx("Clip", {u, onnx.number(f.a), onnx.number(f.b)});
  }
};

template LayerPointer create<ClipLayer>(const LayerSetup&);

}  // namespace caffe
