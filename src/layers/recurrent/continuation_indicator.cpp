#include "layers/implement.hpp"
#include "ops/fill.hpp"

namespace caffe {

/// T x N flags for sequences that start at step 0: zeros there, and ones after. The sizes are set,
/// or are those of a bottom's first two axes.
class ContinuationIndicatorLayer final : public Layer, public OnnxExportable {
 public:
  explicit ContinuationIndicatorLayer(const LayerSetup& setup)
      : Layer({.bottoms = {0, 1}, .differentiable = false}) {
    const Settings settings = setup.block("continuation_indicator_param");
    if (setup.spec.bottoms.empty())
      shape_ = {settings.at_least("time_step", 1),
                divide_up(settings.at_least("batch_size", 1), setup.shard.ranks)};
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (bottoms.empty()) return {shape_};
    if (bottoms[0].rank() < 2) fail("its bottom must be T x N x ..., not ", bottoms[0]);
    return {bottoms[0].slice(0, 2)};
  }

  void forward(const Call& call) override {
    const Tensor& flags = call.tops[0];
    call.device.run(ops::FillConstant{.count = flags.count(), .value = 1, .y = flags.data()});
    call.device.run(ops::FillConstant{.count = flags.shape[1], .value = 0, .y = flags.data()});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }

  Names to_onnx(OnnxBuilder& onnx) const override {
    const Name sizes =
        onnx.bottoms.empty() ? onnx.list(shape_.sizes()) : onnx.sizes(onnx.bottoms[0], 0, 2);
    const Name ones = onnx("Expand", {onnx.number(1), sizes});
    return {onnx("Pad", {onnx.slice(ones, 0, 1, INT64_MAX), onnx.list({1, 0, 0, 0})})};
  }

 private:
  Shape shape_;
};

template LayerPointer create<ContinuationIndicatorLayer>(const LayerSetup&);

}  // namespace caffe
