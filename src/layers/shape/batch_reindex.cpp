#include "layers/implement.hpp"
#include "ops/rows.hpp"

namespace caffe {

/// y[i] = x[index[i]]: picks, repeats and reorders the samples of a batch.
class BatchReindexLayer final : public Layer, public OnnxExportable {
 public:
  explicit BatchReindexLayer(const LayerSetup& /*setup*/) : Layer({.bottoms = {2, 2}}) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (bottoms[1].rank() != 1) fail("the indices must have one axis, not shape ", bottoms[1]);
    return {bottoms[0].with(bottoms[0].axis(0), bottoms[1][0])};
  }

  void forward(const Call& call) override {
    const Tensor& x = call.bottoms[0];
    const Tensor& indices = call.bottoms[1];
    call.device.run(ops::GatherRows{.indices = checked(call, indices, {indices.data(), x.shape[0]}),
                                    .count = indices.count(),
                                    .width = x.stride(0),
                                    .table = x.data(),
                                    .y = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const Tensor& dx = call.bottom_gradients[0];
    const Tensor& indices = call.bottoms[1];
    call.device.zero(dx.address, dx.bytes());
    call.device.run(ops::AddToRows{.indices = {indices.data(), dx.shape[0]},
                                   .count = indices.count(),
                                   .width = dx.stride(0),
                                   .y = call.top_gradients[0].data(),
                                   .table = dx.data()});
  }

  Role role(std::size_t bottom) const override { return bottom == 0 ? Role::kData : Role::kLabels; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.labels = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    return {onnx("Gather", {onnx.bottoms[0],
                            onnx("Cast", {onnx.bottoms[1]}, {{"to", OnnxBuilder::kInteger}})})};
  }
};

template LayerPointer create<BatchReindexLayer>(const LayerSetup&);

}  // namespace caffe
