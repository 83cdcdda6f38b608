#include "layers/implement.hpp"
#include "ops/rows.hpp"

namespace caffe {

/// y = W[x] + b: a learned row for each whole number below `input_dim`.
class EmbedLayer final : public Layer, public OnnxExportable {
 public:
  explicit EmbedLayer(const LayerSetup& setup) : Layer({}) {
    const Settings settings = setup.block("embed_param");
    rows_ = settings.at_least("input_dim", 1);
    width_ = settings.at_least("num_output", 1);
    specs_ = {
        {{rows_, width_}, Filler::read(settings, "weight_filler"), ParameterSpec::Kind::kWeights}};
    if (settings.flag("bias_term"))
      specs_.push_back({{width_}, Filler::read(settings, "bias_filler")});
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    std::vector<Index> sizes = bottoms[0].sizes();
    sizes.push_back(width_);
    return {Shape(sizes)};
  }
  std::vector<ParameterSpec> parameters(Shapes /*bottoms*/) const override { return specs_; }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    float* y = call.tops[0].data();
    call.device.run(ops::GatherRows{.indices = checked(call, x, {x.data(), rows_}),
                                    .count = x.count(),
                                    .width = width_,
                                    .table = call.params[0].data(),
                                    .y = y});
    if (const float* bias = data_or_null(call.params, 1))
      call.device.run(ops::ChannelAffine{
          .view = {x.count(), width_, 1}, .x = y, .affine = {.shift = bias}, .y = y});
  }

  void backward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const float* dy = call.top_gradients[0].data();
    if (float* table = call.param_gradients[0].data())
      call.device.run(ops::AddToRows{.indices = {x.data(), rows_},
                                     .count = x.count(),
                                     .width = width_,
                                     .y = dy,
                                     .table = table});
    if (float* bias = data_or_null(call.param_gradients, 1))
      call.device.run(ops::ChannelSum{
          .view = AxisView{x.count(), width_, 1}, .a = dy, .b = nullptr, .sums = bias});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kLabels; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.labels = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name rows = onnx(
        "Gather", {onnx.parameter(0), onnx("Cast", onnx.bottoms, {{"to", OnnxBuilder::kInteger}})});
    return {specs_.size() > 1 ? onnx("Add", {rows, onnx.parameter(1)}) : rows};
  }

 private:
  Index rows_, width_;
  std::vector<ParameterSpec> specs_;
};

template LayerPointer create<EmbedLayer>(const LayerSetup&);

}  // namespace caffe
