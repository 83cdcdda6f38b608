#pragma once

#include "compress/sparsity.hpp"
#include "solver/update_hook.hpp"

namespace caffe {

/// Sparse training, by caffe-jacinto's schedule. There are no masks: the update leaves a weight of
/// zero alone. And the fraction to prune follows from the iteration, so snapshots need nothing
/// more.
class Pruner final : public UpdateHook {
 public:
  explicit Pruner(const Settings& solver);

  void start(const Executor& net, Index iteration) override;
  bool is_due(Index iteration) const override;
  void after_update(Index iteration) override;
  void finish() override;

 private:
  bool displays(Index iteration) const { return display_ > 0 && iteration % display_ == 0; }
  /// How many pruning steps lie before this iteration.
  Index steps_before(Index iteration) const;
  /// The fraction of the last step up to this iteration that the ramp allows.
  std::optional<float> fraction_by(Index iteration) const;
  bool prunes_at(Index iteration) const;
  void prune_at(Index iteration);
  /// Warns if the target is out of reach, supposing that each layer got to `share(bank)`.
  void warn_if_short(std::string_view verb,
                     const std::function<double(const ConvWeights&)>& fraction) const;
  std::string obstacle(const ConvWeights& conv, double fraction) const;

  SourceLocation location_;
  Index display_, max_iter_;
  bool keeps_zeros_;
  float target_ = 0;
  Index first_step_ = 0, interval_ = 1;
  Index lead_ = 0;           // 1 where an update goes by the count after it
  std::vector<float> ramp_;  // the fraction for each step
  PruningCaps caps_{};
  const Executor* net_ = nullptr;
  std::vector<ConvWeights> convs_;
};

}  // namespace caffe
