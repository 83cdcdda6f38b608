#include "layers/dialect_export.hpp"
#include "layers/linear/scale_operand.hpp"
#include "ops/channel.hpp"

namespace caffe {

/// y = x + b.
class BiasLayer final : public Layer,
                        public Foldable,
                        public DialectExportable,
                        public OnnxExportable {
 public:
  explicit BiasLayer(const LayerSetup& setup)
      : Layer({.bottoms = {1, 2}, .in_place = true}),
        operand_(setup.block("bias_param")),
        filler_(Filler::read(setup.block("bias_param"), "filler")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    operand_.shape(bottoms);
    return {bottoms[0]};
  }

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    if (bottoms.size() > 1) return {};
    return {{operand_.shape(bottoms), filler_}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& b = ScaleOperand::of(call.bottoms, call.params);
    call.device.run(ops::ChannelAffine{.view = operand_.view(x, b.shape),
                                       .x = x.floats(),
                                       .affine = {.shift = b.data()},
                                       .y = call.tops[0].floats()});
  }

  void backward(const Call& call) override {
    const Tensor& dy = call.top_gradients[0];
    const ChannelView view = operand_.view(dy, ScaleOperand::of(call.bottoms, call.params).shape);
    call.device.run(ops::ChannelSum{
        .view = view, .a = dy.floats(), .b = nullptr, .sums = ScaleOperand::gradient(call)});
  }

  bool has_identity_gradient(std::size_t bottom) const override { return bottom == 0; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  LayoutUse layout_use(Shapes bottoms) const override { return operand_.layout_use(bottoms); }

  ChannelMap channel_map(Shapes bottoms, std::vector<Array> params) const override {
    ChannelMap map = operand_.identity_map(bottoms);
    std::ranges::copy(params[0].values, map.shifts.begin());
    return map;
  }

  /// OpenCV reads BVLC Caffe's files too, and has no Bias layer. So for that dialect, this is
  /// written as a Scale layer with factors of 1.
  void to_dialect(DialectExport& target) const override {
    ExportedLayer& layer = target.layer;
    std::vector<Array>& blobs = layer.weights.blobs;
    if (target.dialect != kBvlc || blobs.empty()) return;
    layer.weights.type = "Scale";
    blobs.insert(blobs.begin(), {blobs[0].shape, std::vector<float>(blobs[0].values.size(), 1)});
    layer.blocks["scale_param"] = std::exchange(layer.blocks["bias_param"], {});
    layer.set("scale_param", "bias_term", "true");
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Add", {onnx.bottoms[0], operand_.to_onnx(onnx)})};
  }

 private:
  ScaleOperand operand_;
  Filler filler_;
};

template LayerPointer create<BiasLayer>(const LayerSetup&);

}  // namespace caffe
