#include "layers/dialect_export.hpp"
#include "layers/fusion.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// y = a x + z, with one a for each channel of each sample: the end of a squeeze-and-excitation
/// block.
class AxpyLayer final : public Layer,
                        public Fusable,
                        public OnnxExportable,
                        public DialectExportable {
 public:
  explicit AxpyLayer(const LayerSetup& /*setup*/) : Layer({.bottoms = {3, 3}}) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    require_same_shapes(bottoms.subspan(1));
    require_images(bottoms[1]);
    const Shape factors = bottoms[1].with(2, 1).with(3, 1);
    if (bottoms[0] != factors && bottoms[0] != factors.slice(0, 2))
      fail("its first bottom is ", bottoms[0], ", but must be ", factors.slice(0, 2), " or ",
           factors);
    return {bottoms[1]};
  }

  void forward(const Call& call) override {
    call.device.run(ops::ChannelAffine{.view = view(call),
                                       .x = call.bottoms[1].data(),
                                       .affine = {.scale = call.bottoms[0].data()},
                                       .y = call.tops[0].data(),
                                       .residual = call.bottoms[2].data(),
                                       .sum_slope = traits().final_relu.value_or(1)});
  }

  void backward(const Call& call) override {
    const float* dy = call.top_gradients[0].data();
    if (const Tensor& da = call.bottom_gradients[0]) {
      call.device.zero(da.address, da.bytes());
      call.device.run(ops::ChannelSum{
          .view = view(call), .a = dy, .b = call.bottoms[1].data(), .sums = da.data()});
    }
    if (float* dx = call.bottom_gradients[1].data())
      call.device.run(ops::ChannelAffine{
          .view = view(call), .x = dy, .affine = {.scale = call.bottoms[0].data()}, .y = dx});
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }
  bool has_identity_gradient(std::size_t bottom) const override { return bottom == 2; }

  LayerPointer fuse(const Epilogue& next, Shapes /*bottoms*/, bool needs_gradient) const override {
    const std::optional<Epilogue> stages = Epilogue{.residual = true}.then(next);
    if (!stages || !stages->sum_relu_slope || traits().final_relu) return nullptr;
    // The backward pass takes the sum's sign from the top, where a negative slope hides it.
    if (needs_gradient && *stages->sum_relu_slope < 0) return nullptr;
    const auto fused = std::make_shared<AxpyLayer>(*this);
    fused->traits_.final_relu = stages->sum_relu_slope;
    return fused;
  }

  void to_dialect(DialectExport& target) const override {
    if (target.has_type()) return;
    const ExportedBlob factors = target.reshape(target.bottoms[0], target.top.slice(0, 2));
    target.replace_with(
        target.eltwise("SUM", target.scale(target.bottoms[1], 0, factors), target.bottoms[2]));
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {
        onnx("Add", {onnx("Mul", {onnx.reshape(onnx.bottoms[0], {0, 0, 1, 1}), onnx.bottoms[1]}),
                     onnx.bottoms[2]})};
  }

 private:
  static ChannelView view(const Call& call) { return call.bottoms[1].around_sample_channels(); }
};

template LayerPointer create<AxpyLayer>(const LayerSetup&);

}  // namespace caffe
