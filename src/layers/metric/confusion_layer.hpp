#pragma once

#include <algorithm>

#include "layers/loss/scoring_layer.hpp"
#include "layers/metric/confusion_scores.hpp"

namespace caffe {

/// The base of layers that count a confusion matrix, which lasts from batch to batch.
class ConfusionLayer : public ScoringLayer {
 public:
  void reset() override { matrix_.reset(); }

  std::vector<double> counts(Device& device) const override {
    std::vector<Tally> tallies(matrix_ ? classes_ * classes_ : 0);
    if (matrix_) device.download(matrix_.get(), tallies.data(), tallies.size() * sizeof(Tally));
    std::vector<double> cells(tallies.size());
    std::ranges::transform(tallies, cells.begin(), &Tally::value);
    return cells;
  }
  std::vector<std::vector<double>> tops_for(const std::vector<double>& cells) const override {
    const ConfusionScores scores(cells, classes_);
    return {{scores.mean_iou}, scores.class_iou};
  }

 protected:
  ConfusionLayer(const LayerSetup& setup, Arity tops, Summary summary)
      : ScoringLayer({.bottoms = {2, 2}, .tops = tops, .differentiable = false, .summary = summary},
                     setup.block("accuracy_param"), setup.block("accuracy_param")) {}

  /// Adds the batch to the matrix, and returns the operation that reads it, with no outputs yet.
  ops::ScoreConfusion count(const Call& call, double keep) {
    const Index classes = view(call).size;
    if (!matrix_ || classes != classes_) {
      const std::size_t bytes = Shape{classes, classes}.count() * sizeof(Tally);
      matrix_ = call.device.allocate(bytes);
      call.device.zero(matrix_.get(), bytes);
      classes_ = classes;
    }
    auto* matrix = static_cast<Tally*>(matrix_.get());
    if (!call.is_replay || traits().summary != Summary::kLatest)
      call.device.run(
          ops::CountConfusion{view(call), call.bottoms[0].data(), checked_labels(call), matrix});
    return {classes, matrix, keep};
  }

 private:
  Buffer matrix_;
  Index classes_ = 0;
};

}  // namespace caffe
