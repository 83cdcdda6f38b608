#include <cfloat>

#include "layers/activation/function_layer.hpp"
#include "layers/dialect_rewrites.hpp"
#include "layers/fusion.hpp"

namespace caffe {

/// y = min(ReLU(x), 6), where the ReLU may be leaky.
class Relu6Layer final : public FunctionLayer, public Fusable, public DialectExportable {
 public:
  explicit Relu6Layer(const LayerSetup& setup)
      : Relu6Layer(setup.block("relu6_param").number("negative_slope")) {}

  void forward(const Call& call) override {
    if (slope_ == 0) return FunctionLayer::forward(call);
    const Index count = call.tops[0].count();
    const Floats y = call.tops[0].floats();
    call.device.run(
        ops::Relu{.count = count, .x = call.bottoms[0].floats(), .slope = slope_, .y = y});
    call.device.run(ops::ApplyFunction{.count = count, .f = function(), .x = y, .y = y});
  }

  void backward(const Call& call) override {
    const Index count = call.bottoms[0].count();
    const ConstFloats x = call.bottoms[0].floats();
    const Floats dx = call.bottom_gradients[0].floats();
    const ops::Function inside{Kind::kClip, slope_ == 0 ? kAboveFloor : -FLT_MAX, kBelowCeiling};
    call.device.run(ops::FunctionBackward{
        .count = count, .f = inside, .x = x, .dy = call.top_gradients[0].floats(), .dx = dx});
    if (slope_ != 0)
      call.device.run(
          ops::ReluBackward{.count = count, .sign = x, .dy = dx, .slope = slope_, .dx = dx});
  }

  std::optional<Epilogue> as_epilogue(Shapes /*bottoms*/) const override {
    if (slope_ != 0) return std::nullopt;
    return Epilogue{.activation = ops::Activation{.clips = true,
                                                  .low = 0,
                                                  .high = kCeiling,
                                                  .sloped_low = kAboveFloor,
                                                  .sloped_high = kBelowCeiling}};
  }

  void to_dialect(DialectExport& target) const override {
    target.replace_with(
        rewrite::clip(target, target.relu(target.bottoms[0], slope_), -FLT_MAX, kCeiling));
  }

 private:
  static constexpr float kCeiling = 6;
  // Unlike Clip, it passes no gradient at the bounds themselves.
  static constexpr float kAboveFloor = FLT_MIN, kBelowCeiling = kCeiling - 4 * FLT_EPSILON;

  explicit Relu6Layer(float slope)
      : FunctionLayer({Kind::kClip, slope == 0 ? 0 : -FLT_MAX, kCeiling}), slope_(slope) {}

  Name function_to_onnx(OnnxBuilder& onnx, const Name& u, const ops::Function& f) const override {
    const Name leaked = slope_ == 0 ? u : onnx("LeakyRelu", {u}, {{"alpha", slope_}});
    return onnx("Clip", {leaked, onnx.number(f.a), onnx.number(f.b)});
  }

  float slope_;
};

template LayerPointer create<Relu6Layer>(const LayerSetup&);

}  // namespace caffe
