#include <array>

#include "layers/loss/scoring_layer.hpp"
#include "ops/metrics.hpp"

namespace caffe {

/// The fraction of labels among the `top_k` scores. An optional second top has it for each class.
class AccuracyLayer final : public ScoringLayer, public GivesFractions {
 public:
  explicit AccuracyLayer(const LayerSetup& setup) : AccuracyLayer(setup.block("accuracy_param")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index classes = count_classes(bottoms);
    if (k_ > classes) location_.fail("top_k is ", k_, ", but there are only ", classes, " classes");
    return {Shape(), Shape{classes}};
  }

  void forward(const Call& call) override {
    const ops::Labels truth = checked_labels(call);
    for (std::size_t top = 0; top < call.tops.size(); ++top) {
      const Shape& shape = call.tops[top].shape;
      if (!counted_[top] || counted_[top].shape != shape)
        counted_[top] = OwnedTensor(call.device, shape, Element::kFloat64);
      call.device.run(ops::Accuracy{.view = view(call),
                                    .scores = call.bottoms[0].data(),
                                    .labels = truth,
                                    .k = k_,
                                    .per_class = top == 1,
                                    .accuracy = call.tops[top].data(),
                                    .counted = counted_[top].data<double>()});
    }
  }

  std::vector<double> denominators(Device& device, std::size_t top) const override {
    std::vector<double> counts(counted_[top].count());
    device.download(counted_[top].address, counts.data(), counted_[top].bytes());
    return counts;
  }

 private:
  explicit AccuracyLayer(const Settings& settings)
      : ScoringLayer({.bottoms = {2, 2}, .tops = {1, 2}, .differentiable = false}, settings,
                     settings),
        k_(settings.at_least("top_k", 1)),
        location_(settings.location("top_k")) {}

  Index k_;
  SourceLocation location_;
  std::array<OwnedTensor, 2> counted_;
};

template LayerPointer create<AccuracyLayer>(const LayerSetup&);

}  // namespace caffe
