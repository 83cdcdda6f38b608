#include "layers/implement.hpp"
#include "ops/fill.hpp"

namespace caffe {

/// Random labels that fit the class scores in its bottom, for timing a net without its data.
class SyntheticLabelsLayer final : public Layer {
 public:
  explicit SyntheticLabelsLayer(const LayerSetup& setup)
      : Layer({.differentiable = false}),
        axis_(setup.block("softmax_param")),
        random_(setup.random) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    return {bottoms[0].with(axis_.in(bottoms[0]), 1)};
  }

  void forward(const Call& call) override {
    const Shape& scores = call.bottoms[0].shape;
    const Tensor& y = call.tops[0];
    call.device.run(ops::FillLabels{{y.count()}, scores[axis_.in(scores)], random_, y.data()});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }

 private:
  AxisSetting axis_;
  Random random_;
};

template LayerPointer create<SyntheticLabelsLayer>(const LayerSetup&);

}  // namespace caffe
