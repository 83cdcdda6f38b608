#include "layers/implement.hpp"
#include "ops/fill.hpp"

namespace caffe {

/// Random labels that fit the class scores in its bottom, for timing a net without its data. With
/// `ctc_loss_param` they are sequences, a quarter as long as the scores' steps.
class SyntheticLabelsLayer final : public Layer {
 public:
  explicit SyntheticLabelsLayer(const LayerSetup& setup)
      : Layer({.differentiable = false}),
        axis_(setup.block("softmax_param")),
        sequences_(setup.spec.settings.has("ctc_loss_param")),
        random_(setup.random) {
    setup.spec.settings.skip("ctc_loss_param");
  }

  std::vector<Shape> infer(Shapes bottoms) const override {
    if (sequences_ && bottoms[0].rank() > 2)
      return {Shape{bottoms[0][1], divide_up(bottoms[0][0], 4)}};
    return {bottoms[0].with(axis_.in(bottoms[0]), 1)};
  }

  void forward(const Call& call) override {
    const Shape& scores = call.bottoms[0].shape;
    const Tensor& y = call.tops[0];
    call.device.run(
        ops::FillLabels{{y.count()}, scores[sequences_ ? 2 : axis_.in(scores)], random_, y.data()});
  }

  Role role(std::size_t /*bottom*/) const override { return Role::kShapeOnly; }

 private:
  AxisSetting axis_;
  bool sequences_;
  Random random_;
};

template LayerPointer create<SyntheticLabelsLayer>(const LayerSetup&);

}  // namespace caffe
