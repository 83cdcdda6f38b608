#include "layers/implement.hpp"
#include "ops/lstm.hpp"

namespace caffe {

/// One step of an LSTM: from the last cell, the gates' summed inputs and `cont`, the next cell and
/// output.
class LstmUnitLayer final : public Layer, public OnnxExportable {
 public:
  explicit LstmUnitLayer(const LayerSetup& /*setup*/)
      : Layer({.bottoms = {3, 3}, .tops = {2, 2}}) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Shape& cell = bottoms[0];
    if (cell.rank() != 3 || cell[0] != 1 || bottoms[1] != cell.with(2, 4 * cell[2]) ||
        bottoms[2].count() != cell[1]) {
      fail("its bottoms must be 1 x N x H, 1 x N x 4H and 1 x N, but are ", join(bottoms, ", "));
    }
    return {cell, cell};
  }

  void forward(const Call& call) override { call.device.run(step(call)); }
  void backward(const Call& call) override {
    call.device.run(ops::LstmStepBackward{.step = step(call),
                                          .dcell = call.top_gradients[0].data(),
                                          .dhidden = call.top_gradients[1].data(),
                                          .dprevious = call.bottom_gradients[0].data(),
                                          .dgates = call.bottom_gradients[1].data()});
  }

  Role role(std::size_t bottom) const override { return bottom < 2 ? Role::kData : Role::kLabels; }
  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true, .labels = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Names gates = onnx.apply("Split", {onnx.bottoms[1]}, {{"axis", 2}}, 4);
    const auto gated = [&](int gate, const Name& value) {
      return onnx("Mul", {onnx("Sigmoid", {gates[gate]}), value});
    };
    const Name carried = onnx("Mul", {onnx.bottoms[0], onnx.reshape(onnx.bottoms[2], {1, -1, 1})});
    const Name cell = onnx("Add", {gated(1, carried), gated(0, onnx("Tanh", {gates[3]}))});
    return {cell, gated(2, onnx("Tanh", {cell}))};
  }

 private:
  static ops::LstmStep step(const Call& call) {
    const Tensor& cell = call.bottoms[0];
    return {cell.shape[1],          cell.shape[2],       cell.data(),        call.bottoms[1].data(),
            call.bottoms[2].data(), call.tops[0].data(), call.tops[1].data()};
  }
};

template LayerPointer create<LstmUnitLayer>(const LayerSetup&);

}  // namespace caffe
