#include "layers/metric/confusion_layer.hpp"

namespace caffe {

/// Mean intersection over union, and on an optional second top the IoU of each class. In testing it
/// covers all the batches so far. In training, older counts are halved every `history_size` images.
class IouAccuracyLayer final : public ConfusionLayer {
 public:
  explicit IouAccuracyLayer(const LayerSetup& setup)
      : ConfusionLayer(setup, {1, 2}, Summary::kCumulative),
        history_(setup.block("accuracy_param").at_least("history_size", 0)),
        fades_(setup.spec.phase == NetPhase::kTrain) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    return {Shape{1}, Shape{count_classes(bottoms)}};
  }

  void forward(const Call& call) override {
    double keep = 1;
    if (!call.is_replay) images_ += call.bottoms[0].shape[0];
    if (fades_ && images_ >= history_) {
      keep = history_ == 0 ? 0 : 0.5;
      images_ = 0;
    }
    ops::ScoreConfusion score = count(call, keep);
    score.mean_iou = call.tops[0].data();
    score.class_iou = data_or_null(call.tops, 1);
    call.device.run(score);
  }

 private:
  Index history_;
  bool fades_;
  Index images_ = 0;
};

template LayerPointer create<IouAccuracyLayer>(const LayerSetup&);

}  // namespace caffe
