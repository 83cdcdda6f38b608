#include "layers/metric/confusion_layer.hpp"

namespace caffe {

/// The batch's confusion matrix, [true class][predicted class]. A test adds up those
/// of its batches.
class SegmentationAccuracyLayer final : public ConfusionLayer {
 public:
  explicit SegmentationAccuracyLayer(const LayerSetup& setup)
      : ConfusionLayer(setup, {1, 1}, Summary::kConfusionMatrix) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    const Index classes = count_classes(bottoms);
    return {Shape{1, 1, classes, classes}};
  }

  void forward(const Call& call) override {
    ops::ScoreConfusion score = count(call, 0);
    score.counts = call.tops[0].data();
    call.device.run(score);
  }
};

template LayerPointer create<SegmentationAccuracyLayer>(const LayerSetup&);

}  // namespace caffe
