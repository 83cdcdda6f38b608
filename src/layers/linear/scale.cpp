#include "layers/fusion.hpp"
#include "layers/linear/scale_operand.hpp"
#include "ops/channel.hpp"

namespace caffe {

/// y = s x, plus a learned b of s's shape with `bias_term`.
class ScaleLayer final : public Layer, public Fusable, public Foldable, public OnnxExportable {
 public:
  explicit ScaleLayer(const LayerSetup& setup)
      : Layer({.bottoms = {1, 2}, .in_place = true}),
        operand_(setup.block("scale_param")),
        filler_(Filler::read(setup.block("scale_param"), "filler", 1)),
        bias_filler_(Filler::read(setup.block("scale_param"), "bias_filler")),
        has_bias_(setup.block("scale_param").flag("bias_term")),
        learns_scale_(setup.spec.bottoms.size() == 1) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    operand_.shape(bottoms);
    return {bottoms[0]};
  }

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    std::vector<ParameterSpec> specs;
    if (learns_scale_) specs.push_back({operand_.shape(bottoms), filler_});
    if (has_bias_) specs.push_back({operand_.shape(bottoms), bias_filler_});
    return specs;
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& s = ScaleOperand::of(call.bottoms, call.params);
    const ops::Affine affine{.scale = s.data(),
                             .shift = has_bias_ ? call.params.back().data() : nullptr};
    call.device.run(ops::ChannelAffine{.view = operand_.view(x, s.shape),
                                       .x = x.floats(),
                                       .affine = affine,
                                       .y = call.tops[0].floats()});
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const Tensor& s = ScaleOperand::of(call.bottoms, call.params);
    const ChannelView view = operand_.view(dy, s.shape);
    if (has_bias_ && call.param_gradients.back()) {
      call.device.run(ops::ChannelSum{.view = view,
                                      .a = dy.floats(),
                                      .b = nullptr,
                                      .sums = call.param_gradients.back().data()});
    }
    if (float* ds = ScaleOperand::gradient(call)) {
      call.device.run(ops::ChannelSum{
          .view = view, .a = dy.floats(), .b = call.bottoms[0].floats(), .sums = ds});
    }
    if (const Floats dx = call.bottom_gradients[0].floats()) {  // last, because it may overwrite dy
      call.device.run(ops::ChannelAffine{
          .view = view, .x = dy.floats(), .affine = {.scale = s.data()}, .y = dx});
    }
  }

  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return {.bottoms = !learns_scale_ || learned[0]};
  }
  LayoutUse layout_use(Shapes bottoms) const override { return operand_.layout_use(bottoms); }
  std::optional<Epilogue> as_epilogue(Shapes bottoms) const override {
    if (!operand_.per_channel(bottoms)) return std::nullopt;
    return Epilogue{.scale = true};
  }

  ChannelMap channel_map(Shapes bottoms, std::vector<Array> params) const override {
    ChannelMap map = operand_.identity_map(bottoms);
    std::ranges::copy(params[0].values, map.scales.begin());
    if (has_bias_) std::ranges::copy(params[1].values, map.shifts.begin());
    return map;
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name scaled = onnx("Mul", {onnx.bottoms[0], operand_.to_onnx(onnx)});
    if (!has_bias_) return {scaled};
    return {onnx("Add", {scaled, onnx.parameter(onnx.params.size() - 1,
                                                operand_.trailing_axes(onnx.shapes))})};
  }

 private:
  ScaleOperand operand_;
  Filler filler_, bias_filler_;
  bool has_bias_, learns_scale_;
};

template LayerPointer create<ScaleLayer>(const LayerSetup&);

}  // namespace caffe
