#include <utility>

#include "layers/ctc/ctc_layer.hpp"
#include "layers/metric/counting_metric.hpp"
#include "ops/ctc_decoding.hpp"

namespace caffe {

/// Decodes text from the scores. Given the labels too, it outputs the character accuracy and line
/// accuracy instead, and on a second top the character error rate. In testing, they cover all the
/// batches so far.
class CtcGreedyDecoderLayer final : public CtcLayer, public CountingMetric {
 public:
  explicit CtcGreedyDecoderLayer(const LayerSetup& setup)
      : CtcGreedyDecoderLayer(setup, setup.spec.bottoms.size() > 1) {}

  std::vector<Shape> infer(Shapes bottoms) const override {
    longest(bottoms);
    if (bottoms.size() > 1) return {Shape{1, 2, 1, 1}, Shape{1}};
    return {Shape{bottoms[0][1], bottoms[0][0], 1, 1}};
  }

  std::vector<TensorType> saved(Shapes bottoms) const override {
    return {table(bottoms), {bottoms[0].slice(0, 2)}, table(bottoms)};
  }

  void forward(const Call& call) override {
    const ops::Transcripts truth = read_transcripts(call);
    const bool has_labels = call.bottoms.size() > 1;
    auto* distances = has_labels ? call.saved[2].data<std::int32_t>() : nullptr;
    call.device.run(
        ops::DecodeGreedily{.truth = truth,
                            .merges_repeats = merges_repeats_,
                            .scores = call.bottoms[0].data(),
                            .readings = (has_labels ? call.saved[1] : call.tops[0]).data(),
                            .distances = distances});
    if (!has_labels) return;
    call.device.run(ops::ScoreReadings{.truth = truth,
                                       .distances = distances,
                                       .afresh = std::exchange(afresh_, training_),
                                       .is_counted = call.is_replay && !training_,
                                       .totals = static_cast<ops::ReadingTotals*>(totals_.get()),
                                       .accuracies = call.tops[0].data(),
                                       .error_rate = data_or_null(call.tops, 1)});
  }

  Summary summary() const override { return summary_; }
  void reset() override { afresh_ = true; }

  Tally tally(Device& device) const override {
    ops::ReadingTotals totals{};
    if (training_ || !afresh_) device.download(totals_.get(), &totals, sizeof totals);
    return {totals.edits, totals.characters, totals.right_lines, totals.lines};
  }
  std::vector<std::vector<double>> tops_for_counts(const Tally& sums) const override {
    const ops::ReadingTotals totals{sums[0], sums[1], sums[2], sums[3]};
    return {{1 - totals.error_rate(), totals.line_accuracy()}, {totals.error_rate()}};
  }

 private:
  CtcGreedyDecoderLayer(const LayerSetup& setup, bool has_labels)
      : CtcLayer({.bottoms = {1, 3}, .tops = {1, has_labels ? 2U : 1U}, .differentiable = false},
                 setup.spec),
        summary_(has_labels ? Summary::kCumulative : Summary::kMean),
        merges_repeats_(setup.block("ctc_decoder_param").flag("ctc_merge_repeated")),
        training_(setup.spec.phase == NetPhase::kTrain),
        totals_(setup.device.allocate(sizeof(ops::ReadingTotals))) {}

  Summary summary_;
  bool merges_repeats_, training_;
  bool afresh_ = true;
  Buffer totals_;
};

template LayerPointer create<CtcGreedyDecoderLayer>(const LayerSetup&);

}  // namespace caffe
