#include "layers/implement.hpp"
#include "ops/copy.hpp"
#include "ops/rows.hpp"

namespace caffe {

/// `coeff` times the sum, sum of magnitudes, sum of squares or mean of all axes from `axis` on.
class ReductionLayer final : public Layer, public OnnxExportable {
 public:
  explicit ReductionLayer(const LayerSetup& setup)
      : Layer({}),
        axis_(setup.block("reduction_param")),
        operation_(static_cast<Operation>(
            setup.block("reduction_param").choice("operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}))),
        coefficient_(setup.block("reduction_param").number("coeff")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    return {bottoms[0].slice(0, axis_.in(bottoms[0]))};
  }

  void forward(const Call& call) override {
    call.device.run(ops::SumAlong{.view = view(call),
                                  .f = function(),
                                  .factor = factor(call),
                                  .x = call.bottoms[0].data(),
                                  .y = call.tops[0].data()});
  }

  void backward(const Call& call) override {
    const AxisView v = view(call);
    float* dx = call.bottom_gradients[0].data();
    call.device.run(ops::StridedCopy{.rank = 2,
                                     .axes = {{v.outer, 1, v.size}, {v.size, 0, 1}},
                                     .from = call.top_gradients[0].data(),
                                     .to = dx});
    call.device.run(ops::FunctionBackward{
        .count = v.count(), .f = function(), .x = call.bottoms[0].data(), .dy = dx, .dx = dx});
    call.device.run(ops::WeightedSum{.count = v.count(), .alpha = factor(call), .a = dx, .y = dx});
  }

  BackwardReads backward_reads(const std::vector<bool>& /*learned*/) const override {
    return {.bottoms = true};
  }

  Names to_onnx(OnnxBuilder& onnx) const override {
    constexpr std::array kOps = {"ReduceSum", "ReduceL1", "ReduceSumSquare", "ReduceMean"};
    const std::vector<Index> axes = counting(axis_.in(onnx.shapes[0]), onnx.shapes[0].rank());
    const Name total =
        operation_ == Operation::kSum
            ? onnx("ReduceSum", {onnx.bottoms[0], onnx.list(axes)}, {{"keepdims", 0}})
            : onnx(kOps[static_cast<int>(operation_)], onnx.bottoms,
                   {{"axes", axes}, {"keepdims", 0}});
    return {onnx.affine(total, coefficient_, 0)};
  }

 private:
  enum class Operation { kSum, kMagnitudes, kSquares, kMean };

  static AxisView view(const Call& call) {
    return {call.tops[0].count(), call.bottoms[0].count() / call.tops[0].count(), 1};
  }
  float factor(const Call& call) const {
    return coefficient_ / static_cast<float>(operation_ == Operation::kMean ? view(call).size : 1);
  }
  ops::Function function() const {
    if (operation_ == Operation::kMagnitudes) return {ops::Function::Kind::kAbs};
    return {ops::Function::Kind::kPower, operation_ == Operation::kSquares ? 2.0F : 1.0F};
  }

  AxisSetting axis_;
  Operation operation_;
  float coefficient_;
};

template LayerPointer create<ReductionLayer>(const LayerSetup&);

}  // namespace caffe
