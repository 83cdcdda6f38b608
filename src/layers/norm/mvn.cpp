#include "layers/implement.hpp"
#include "ops/batch_norm.hpp"
#include "ops/fill.hpp"
#include "ops/function.hpp"

namespace caffe {

/// y = (x - mean) / (deviation + eps) within each channel of each sample, or each whole sample. It
/// uses BatchNorm's operations, and treats each such group of values as a channel.
class MvnLayer final : public Layer, public OnnxExportable {
 public:
  explicit MvnLayer(const LayerSetup& setup)
      : Layer({}),
        divides_(setup.block("mvn_param").flag("normalize_variance")),
        first_axis_(setup.block("mvn_param").flag("across_channels") ? 1 : 2),
        eps_(setup.block("mvn_param").number("eps")) {}

  std::vector<Shape> infer(Shapes bottoms) const override { return {padded_to_images(bottoms[0])}; }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{Shape{kRows, view({bottoms[0]}).channels()}}};
  }

  void forward(const Call& call) override {
    using Kind = ops::Function::Kind;
    const Tensor& x = call.bottoms[0];
    const ChannelView v = view(x);
    float* scale = saved_row(call, kScale);
    call.device.run(ops::ChannelMoments{
        .view = v, .x = x.data(), .mean = saved_row(call, kMean), .variance = scale});
    if (divides_) {
      call.device.run(ops::ApplyFunction{
          .count = v.channels(), .f = {Kind::kPower, 0.5}, .x = scale, .y = scale});
      call.device.run(ops::ApplyFunction{.count = v.channels(),
                                         .f = {.kind = Kind::kPower, .a = -1, .shift = eps_},
                                         .x = scale,
                                         .y = scale});
    } else {
      call.device.run(ops::FillConstant{.count = v.channels(), .value = 1, .y = scale});
      call.device.run(
          ops::FillConstant{.count = v.channels(), .value = 0, .y = saved_row(call, kZeros)});
    }
    call.device.run(ops::ChannelAffine{.view = v,
                                       .x = x.data(),
                                       .affine = {saved_row(call, kMean), scale},
                                       .y = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const ChannelView v = view(call.bottoms[0]);
    const ops::NormalizedGradient gradient{
        .x = call.bottoms[0].data(),
        .dy = call.top_gradients[0].data(),
        .affine = {saved_row(call, kMean), saved_row(call, kScale)},
        .inverse_deviation = saved_row(call, divides_ ? kScale : kZeros)};
    call.device.run(ops::NormalizedGradientSums{.view = v,
                                                .gradient = gradient,
                                                .dbeta = saved_row(call, kSum),
                                                .dgamma = saved_row(call, kTrend)});
    call.device.run(ops::BatchNormBackward{.view = v,
                                           .gradient = gradient,
                                           .dbeta = saved_row(call, kSum),
                                           .dgamma = saved_row(call, kTrend),
                                           .weight = 1 / static_cast<float>(v.positions()),
                                           .dx = call.bottom_gradients[0].data()});
  }

  LayoutUse layout_use(Shapes bottoms) const override {
    return bottoms[0].rank() == 4 ? LayoutUse::kEither : LayoutUse::kNchwOnly;
  }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    std::vector<Index> kept(onnx.shapes[0].rank(), 0);
    kept.resize(4, 1);
    const std::vector<Index> axes = counting(first_axis_, 4);
    const auto mean = [&](const Name& of) { return onnx("ReduceMean", {of}, {{"axes", axes}}); };
    const Name x = onnx.reshape(onnx.bottoms[0], kept);
    const Name centred = onnx("Sub", {x, mean(x)});
    if (!divides_) return {centred};
    return {onnx("Div", {centred, onnx.affine(onnx("Sqrt", {mean(onnx("Mul", {centred, centred}))}),
                                              1, eps_)})};
  }

 private:
  enum Row { kMean, kScale, kZeros, kSum, kTrend, kRows };

  ChannelView view(const TensorType& x) const {
    const Shape images = padded_to_images(x.shape);
    if (first_axis_ == 1) return {1, images[0], images.count(1, 4)};
    return TensorType{images, x.layout}.around_sample_channels();
  }

  bool divides_;
  int first_axis_;
  float eps_;
};

template LayerPointer create<MvnLayer>(const LayerSetup&);

}  // namespace caffe
