#include "layers/linear/projection.hpp"

namespace caffe {

/// y = W x + b, where x is everything from `axis` on.
class InnerProductLayer final : public Layer, public Linear, public OnnxExportable {
 public:
  explicit InnerProductLayer(const LayerSetup& setup)
      : InnerProductLayer(setup.block("inner_product_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const int axis = axis_.in(bottoms[0]);
    return {bottoms[0].slice(0, axis + 1).with(axis, outputs_)};
  }

  std::vector<ParameterSpec> parameters(Shapes bottoms) const override {
    const Index inputs = bottoms[0].count(axis_.in(bottoms[0]), bottoms[0].rank());
    const Shape weights = transpose_ ? Shape{inputs, outputs_} : Shape{outputs_, inputs};
    std::vector<ParameterSpec> specs{{weights, weight_filler_, ParameterSpec::Kind::kWeights}};
    if (has_bias_) specs.push_back({{outputs_}, bias_filler_});
    return specs;
  }

  double multiply_adds(Shapes bottoms) const override {
    return static_cast<double>(bottoms[0].count()) * static_cast<double>(outputs_);
  }

  LinearShape linear_shape(Shapes bottoms) const override {
    const int axis = axis_.in(bottoms[0]);
    return {.axis = axis,
            .inputs = bottoms[0][axis],
            .outputs = outputs_,
            .weights = parameters(bottoms)[0].shape,
            .inputs_first = transpose_,
            .is_flattened = true,
            .reads_padding = false,
            .bias_field = "inner_product_param { bias_term: true }"};
  }

  void forward(const Call& call) override {
    projection(call).forward(call.bottoms[0].data(), call.tops[0].data());
  }

  void backward(const Call& call) override {
    projection(call).backward(call.bottoms[0].data(), call.top_gradients[0].data(),
                              call.bottom_gradients[0].data());
  }

  BackwardReads backward_reads(const std::vector<bool>& learned) const override {
    return {.bottoms = learned[0]};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const int axis = axis_.in(onnx.shapes[0]);
    Names inputs{onnx("Flatten", onnx.bottoms, {{"axis", axis}}), onnx.parameter(0)};
    if (has_bias_) inputs.push_back(onnx.parameter(1));
    const Name rows = onnx("Gemm", inputs, {{"transB", transpose_ ? 0 : 1}});
    return {axis == 1 ? rows
                      : onnx("Reshape", {rows, onnx.join({onnx.sizes(onnx.bottoms[0], 0, axis),
                                                          onnx.list({outputs_})})})};
  }

 private:
  explicit InnerProductLayer(const Settings& settings)
      : Layer({}),
        axis_(settings),
        outputs_(settings.at_least("num_output", 1)),
        transpose_(settings.flag("transpose")),
        has_bias_(settings.flag("bias_term")),
        weight_filler_(Filler::read(settings, "weight_filler")),
        bias_filler_(Filler::read(settings, "bias_filler")) {}

  Projection projection(const Call& call) const {
    return {call, 0, call.tops[0].count() / outputs_, 1, transpose_};
  }

  AxisSetting axis_;
  Index outputs_;
  bool transpose_, has_bias_;
  Filler weight_filler_, bias_filler_;
};

template LayerPointer create<InnerProductLayer>(const LayerSetup&);

}  // namespace caffe
