#include "layers/metric/confusion_layer.hpp"

namespace caffe {

/// DeepLab's three scores: see ops::score_segmentation. They cover one batch, or without `reset`
/// all the batches so far.
class SegAccuracyLayer final : public ConfusionLayer {
 public:
  explicit SegAccuracyLayer(const LayerSetup& setup)
      : SegAccuracyLayer(setup, setup.block("seg_accuracy_param").integers("ignore_label"),
                         setup.block("seg_accuracy_param").flag("reset")) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    count_classes(bottoms);
    return {Shape{1, 1, 1, 3}};
  }
  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {{.shape = ignores_several() ? bottoms[1] : Shape()}};
  }

  void forward(const Call& call) override {
    // The kernels skip one label, so the others become that one first.
    std::array bottoms{call.bottoms[0], call.bottoms[1]};
    for (std::size_t i = 1; i < ignored_.size(); ++i) {
      call.device.run(ops::ReplaceLabel{.count = bottoms[1].count(),
                                        .labels = bottoms[1].data(),
                                        .from = static_cast<float>(ignored_[i]),
                                        .to = static_cast<float>(ignored_[0]),
                                        .result = call.saved[0].data()});
      bottoms[1] = call.saved[0];
    }
    Call merged = call;
    merged.bottoms = bottoms;
    ops::ScoreConfusion score = count(merged, summary() == Summary::kCumulative ? 1 : 0);
    score.segmentation = call.tops[0].data();
    call.device.run(score);
  }

  std::optional<ops::Labels> valid_labels(Shapes bottoms) const override {
    return ignores_several() ? std::nullopt : ConfusionLayer::valid_labels(bottoms);
  }

  std::vector<std::vector<double>> tops_for_counts(const Tally& cells) const override {
    std::array<float, 3> scores{};
    ops::score_segmentation(
        classes(), [&](Index cell) { return cells[cell]; }, scores.data());
    return {std::vector<double>(scores.begin(), scores.end())};
  }

 private:
  SegAccuracyLayer(const LayerSetup& setup, const std::vector<Index>& ignored, bool resets)
      : ConfusionLayer(setup, {1, 1}, resets ? Summary::kMean : Summary::kCumulative,
                       ignored.empty() ? std::nullopt : std::optional(ignored[0])),
        ignored_(ignored) {}

  bool ignores_several() const { return ignored_.size() > 1; }

  std::vector<Index> ignored_;
};

template LayerPointer create<SegAccuracyLayer>(const LayerSetup&);

}  // namespace caffe
