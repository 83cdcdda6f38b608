#include "ops/layer_norm.hpp"

#include "layers/dialect_rewrites.hpp"
#include "layers/implement.hpp"

namespace caffe {

/// y = scale (x - mean) / sqrt(variance + eps) + bias, over `num_axes` axes from `axis` on.
class LayerNormLayer final : public Layer, public OnnxExportable, public DialectExportable {
 public:
  explicit LayerNormLayer(const LayerSetup& setup)
      : LayerNormLayer(setup.block("layer_norm_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (normalized(bottoms[0]).count() == 0) fail("it has nothing to normalize in ", bottoms[0]);
    return {bottoms[0]};
  }
  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    if (!has_affine_) return {};
    return {{normalized(bottoms[0]), Filler(1)}, {normalized(bottoms[0]), Filler(0)}};
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{Shape{kRows, bottoms[0].count() / normalized(bottoms[0]).count()}}};
  }

  void forward(const Call& call) override {
    call.device.run(ops::LayerNorm{.input = input(call),
                                   .eps = eps_,
                                   .gamma = data_or_null(call.params, 0),
                                   .beta = data_or_null(call.params, 1),
                                   .y = call.tops[0].floats()});
  }

  void backward(const Call& call) override {
    call.device.run(
        ops::LayerNormBackward{.parameters = {.input = input(call),
                                              .dy = call.top_gradients[0].floats(),
                                              .dgamma = data_or_null(call.param_gradients, 0),
                                              .dbeta = data_or_null(call.param_gradients, 1)},
                               .gamma = data_or_null(call.params, 0),
                               .sums = saved_row(call, kSums),
                               .dx = call.bottom_gradients[0].floats()});
  }

  LayoutUse layout_use(Shapes bottoms) const override {
    const int first = axis_.in(bottoms[0]);
    if (first <= 1 && axes_ > 1) return LayoutUse::kNchwOnly;
    return first == 1 ? LayoutUse::kPrefersChannelsLast : LayoutUse::kEither;
  }
  std::size_t bfloat16_bottoms(Shapes /*bottoms*/) const override { return 1; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

  void to_dialect(DialectExport& target) const override {
    const int first = axis_.in(target.top);
    const ExportedBlob y = rewrite::standardize(target, target.bottoms[0], first,
                                                first + static_cast<int>(axes_), eps_);
    const std::vector<Array>& blobs = target.layer.weights.blobs;
    target.replace_with(has_affine_ ? target.scale(y, first, blobs[0], blobs[1]) : y);
  }

  // ONNX normalizes over the last axes, so any others are moved there and back.
  Names to_onnx(OnnxBuilder& onnx) const override {
    const Shape& shape = onnx.shapes[0];
    const Shape own = normalized(shape);
    const auto normalize = [&](const Name& x) {
      Names inputs{x, has_affine_ ? onnx.parameter(0)
                                  : onnx.floats({own, std::vector<float>(own.count(), 1)})};
      if (has_affine_) inputs.push_back(onnx.parameter(1));
      return onnx("LayerNormalization", inputs, {{"axis", -axes_}, {"epsilon", eps_}});
    };
    const int first = axis_.in(shape);
    if (first + axes_ == shape.rank()) return {normalize(onnx.bottoms[0])};
    const auto rotate = [&](const Name& x, Index new_first) {
      std::vector<Index> order = counting(0, shape.rank());
      std::rotate(order.begin() + first, order.begin() + new_first, order.end());
      return onnx("Transpose", {x}, {{"perm", order}});
    };
    return {rotate(normalize(rotate(onnx.bottoms[0], first + axes_)), shape.rank() - axes_)};
  }

 private:
  enum Row { kMean, kInverseDeviation, kSums, kSecondSums, kRows };

  explicit LayerNormLayer(const Settings& settings)
      : Layer({.in_place = true}),
        axis_(settings),
        axes_(settings.at_least("num_axes", 1)),
        eps_(settings.within("eps", 0)),
        has_affine_(settings.flag("scale_bias")) {}

  Shape normalized(const Shape& x) const {
    const int first = axis_.in(x);
    if (first + axes_ > x.rank())
      fail("a bottom of shape ", x, " has no ", axes_, " axes from axis ", first, " on");
    return x.slice(first, first + static_cast<int>(axes_));
  }

  AxisView view(const TensorType& x) const {
    const Shape own = normalized(x.shape);
    const Index inner = x.stride(axis_.in(x.shape) + own.rank() - 1);
    return {x.count() / (own.count() * inner), own.count(), inner};
  }

  ops::Standardized input(const Call& call) const {
    return {.view = view(call.bottoms[0]),
            .x = call.bottoms[0].floats(),
            .mean = saved_row(call, kMean),
            .inverse_deviation = saved_row(call, kInverseDeviation)};
  }

  AxisSetting axis_;
  Index axes_;
  float eps_;
  bool has_affine_;
};

template LayerPointer create<LayerNormLayer>(const LayerSetup&);

}  // namespace caffe
