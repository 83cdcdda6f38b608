#pragma once

#include "compress/sparsity.hpp"
#include "solver/update_hook.hpp"

namespace caffe {

/// Gradual magnitude pruning, on caffe-jacinto's schedule. There are no masks: the update
/// leaves zero weights at zero. The fraction to prune depends only on the iteration, so
/// snapshots need no extra state.
class Pruner final : public UpdateHook {
 public:
  explicit Pruner(const Settings& solver);

  void start(const Executor& net, Index iteration, Index max_iter) override;
  bool is_due(Index iteration) const override;
  void after_update(Index iteration) override;
  void finish() override;

 private:
  bool displays(Index iteration) const { return display_ > 0 && iteration % display_ == 0; }
  /// How many pruning steps lie before this iteration.
  Index steps_before(Index iteration) const;
  /// The fraction that the latest pruning step at or before this iteration prunes, if there is one.
  std::optional<float> fraction_by(Index iteration) const;
  bool prunes_at(Index iteration) const;
  void prune_at(Index iteration);
  /// Warns if the net misses its target when each layer has the sparsity `fraction(layer)`.
  void warn_if_short(std::string_view verb,
                     const std::function<double(const ConvWeights&)>& fraction) const;
  std::string obstacle(const ConvWeights& conv, double fraction) const;

  SourceLocation location_;
  Index display_, max_iter_ = 0;
  bool keeps_zeros_;
  float target_ = 0, first_fraction_ = 0, fraction_step_ = 0;
  Index first_step_ = 0, interval_ = 1;
  Index lead_ = 0;           // 1 if the schedule counts iterations after the increment
  std::vector<float> ramp_;  // the fraction for each step
  PruningCaps caps_{};
  const Executor* net_ = nullptr;
  std::vector<ConvWeights> convs_;
};

}  // namespace caffe
