#pragma once

#include <algorithm>

#include "layers/loss/scoring_layer.hpp"
#include "layers/metric/confusion_scores.hpp"
#include "layers/metric/counting_metric.hpp"

namespace caffe {

/// The base of layers that count a confusion matrix, which lasts from batch to batch.
class ConfusionLayer : public ScoringLayer, public CountingMetric {
 public:
  Summary summary() const override { return summary_; }
  void reset() override { matrix_.reset(); }

  Tally tally(Device& device) const override {
    std::vector<AtomicCount> counts(matrix_ ? classes_ * classes_ : 0);
    if (matrix_) device.download(matrix_.get(), counts.data(), std::span(counts).size_bytes());
    Tally cells(counts.size());
    std::ranges::transform(counts, cells.begin(), &AtomicCount::value);
    return cells;
  }
  std::vector<std::vector<double>> tops_for_counts(const Tally& cells) const override {
    const ConfusionScores scores(cells, classes_);
    return {{scores.mean_iou}, scores.class_iou};
  }

 protected:
  ConfusionLayer(const LayerSetup& setup, Arity tops, Summary summary)
      : ConfusionLayer(setup, tops, summary, setup.block("accuracy_param")) {}
  /// `ignored` is a label, or the block with the `ignore_label`.
  template <class Ignored>
  ConfusionLayer(const LayerSetup& setup, Arity tops, Summary summary, const Ignored& ignored)
      : ScoringLayer({.bottoms = {2, 2}, .tops = tops, .differentiable = false},
                     setup.block("accuracy_param"), ignored),
        summary_(summary) {}

  Index classes() const { return classes_; }

  /// Adds the batch to the matrix, and returns the operation that reads it, with no outputs yet.
  ops::ScoreConfusion count(const Call& call, double keep) {
    const Index classes = view(call).size;
    if (!matrix_ || classes != classes_) {
      const std::size_t bytes = Shape{classes, classes}.count() * sizeof(AtomicCount);
      matrix_ = call.device.allocate(bytes);
      call.device.zero(matrix_.get(), bytes);
      classes_ = classes;
    }
    auto* matrix = static_cast<AtomicCount*>(matrix_.get());
    if (!call.is_replay || keep == 0)
      call.device.run(ops::CountConfusion{.view = view(call),
                                          .scores = call.bottoms[0].data(),
                                          .labels = checked_labels(call),
                                          .matrix = matrix});
    return {classes, matrix, keep};
  }

 private:
  Summary summary_;
  Buffer matrix_;
  Index classes_ = 0;
};

}  // namespace caffe
