#include "ops/group_norm.hpp"

#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"
#include "ops/batch_norm.hpp"

namespace caffe {

/// y = scale (x - mean) / sqrt(variance + eps) + bias, with the statistics of each `group` of
/// channels in each sample, and a scale and a bias for each channel.
class GroupNormLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit GroupNormLayer(const LayerSetup& setup)
      : Layer({}),
        groups_(setup.block("group_norm_param").integer("group")),
        eps_(setup.block("group_norm_param").within("eps", 0)),
        has_affine_(setup.block("group_norm_param").flag("scale_bias")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& x = bottoms[0];
    if (x.rank() < 2 || x[1] == 0) fail("it needs samples of channels, not ", x);
    if (x[1] % groups(x) != 0) fail(x[1], " channels do not divide into ", groups_, " groups");
    return {x};
  }
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    if (!has_affine_) return {};
    return {{{bottoms[0][1]}, Filler(1)}, {{bottoms[0][1]}, Filler(0)}};
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{Shape{kRows, bottoms[0].count(0, 2)}}};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const ChannelView view = x.around_sample_channels();
    const ops::GroupStatistics of = statistics(call);
    float* shift = saved_row(call, kShift);
    call.device.run(ops::ChannelMoments{
        .view = view, .x = x.floats(), .mean = of.center, .variance = of.scale});
    call.device.run(ops::GroupFactors{.of = of,
                                      .eps = eps_,
                                      .gamma = data_or_null(call.params, 0),
                                      .beta = data_or_null(call.params, 1),
                                      .shift = shift});
    call.device.run(ops::ChannelAffine{.view = view,
                                       .x = x.floats(),
                                       .affine = {of.center, of.scale, shift},
                                       .y = call.tops[0].floats()});
  }

  void backward(const Call& call) override {
    const ConstFloats x = call.bottoms[0].floats();
    const ConstFloats dy = call.top_gradients[0].floats();
    const ChannelView view = call.bottoms[0].around_sample_channels();
    const ops::GroupStatistics of = statistics(call);
    float* level = saved_row(call, kLevel);
    float* trend = saved_row(call, kTrend);
    call.device.run(
        ops::NormalizedGradientSums{.view = view,
                                    .gradient = {.x = x,
                                                 .dy = dy,
                                                 .affine = {of.center, of.scale},
                                                 .inverse_deviation = of.inverse_deviation},
                                    .dbeta = level,
                                    .dgamma = trend});
    for (const std::size_t i : {0, 1}) {
      if (float* sums = data_or_null(call.param_gradients, i))
        call.device.run(ops::ChannelSum{.view = {of.samples, of.channels, 1},
                                        .a = i == 0 ? trend : level,
                                        .b = nullptr,
                                        .sums = sums});
    }
    const Floats dx = call.bottom_gradients[0].floats();
    if (dx == nullptr) return;
    call.device.run(ops::GroupGradientFactors{
        .of = of, .positions = view.positions(), .level = level, .trend = trend});
    call.device.run(
        ops::ChannelAffine{.view = view, .x = x, .affine = {of.center, trend, level}, .y = dx});
    call.device.run(ops::ChannelAffine{
        .view = view, .x = dy, .affine = {.scale = of.scale}, .y = dx, .residual = dx});
  }

  LayoutUse layout_use(Shapes /*bottoms*/) const override { return LayoutUse::kEither; }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

  void to_dialect(DialectExport& target) const override {
    const Shape& shape = target.top;
    const bool is_instance_norm = shape.rank() == 4 && groups(shape) == shape[1];
    const Shape grouped = is_instance_norm ? shape
                                           : Shape{shape[0], groups(shape),
                                                   shape.count(1, shape.rank()) / groups(shape), 1};
    const ExportedBlob x = target.reshape(target.bottoms[0], grouped);
    const ExportedBlob y = target.reshape(rewrite::standardize(target, x, 2, 4, eps_), shape);
    const std::vector<Array>& blobs = target.layer.weights.blobs;
    target.replace_with(has_affine_ ? target.scale(y, 1, blobs[0], blobs[1]) : y);
  }

  // Operator set 17 has no GroupNormalization. As in PyTorch's files, each group is an instance.
  Names to_onnx(OnnxBuilder& onnx) const override {
    const Shape& shape = onnx.shapes[0];
    const Index count = groups(shape);
    const auto normalize = [&](const Name& x, bool with_parameters) {
      const auto blob = [&](std::size_t i, float otherwise) {
        return with_parameters ? onnx.parameter(i)
                               : onnx.floats({{count}, std::vector(count, otherwise)});
      };
      return onnx("InstanceNormalization", {x, blob(0, 1), blob(1, 0)}, {{"epsilon", eps_}});
    };
    const Name& x = onnx.bottoms[0];
    if (count == shape[1] && shape.rank() > 2) return {normalize(x, has_affine_)};
    const Name y =
        onnx("Reshape", {normalize(onnx.reshape(x, {0, count, -1}), false), onnx("Shape", {x})});
    if (!has_affine_) return {y};
    const int trailing = shape.rank() - 2;
    return {
        onnx("Add", {onnx("Mul", {y, onnx.parameter(0, trailing)}), onnx.parameter(1, trailing)})};
  }

 private:
  enum Row { kCenter, kInverseDeviation, kScale, kShift, kLevel, kTrend, kRows };

  Index groups(const Shape& x) const { return groups_ > 0 ? groups_ : x[1]; }

  ops::GroupStatistics statistics(const Call& call) const {
    const Shape& x = call.bottoms[0].shape;
    return {.samples = x[0],
            .channels = x[1],
            .group_size = x[1] / groups(x),
            .center = saved_row(call, kCenter),
            .inverse_deviation = saved_row(call, kInverseDeviation),
            .scale = saved_row(call, kScale)};
  }

  Index groups_;
  float eps_;
  bool has_affine_;
};

template LayerPointer create<GroupNormLayer>(const LayerSetup&);

}  // namespace caffe
