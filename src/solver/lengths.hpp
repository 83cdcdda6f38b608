#pragma once

#include <array>

#include "exec/executor.hpp"

namespace caffe {

/// Reads a solver's lengths as iterations, whether it gives them so or in epochs.
class Lengths {
 public:
  /// Each field that counts iterations, and the one that counts the same in epochs.
  static constexpr std::array<std::pair<std::string_view, std::string_view>, 6> kFields{
      {{"max_iter", "max_epochs"},
       {"test_interval", "test_interval_epochs"},
       {"snapshot", "snapshot_epochs"},
       {"rampup_interval", "rampup_epochs"},
       {"stepsize", "stepsize_epochs"},
       {"stepvalue", "stepvalue_epochs"}}};

  /// Until the train net is known, an epoch counts as one iteration. That serves to check the
  /// fields.
  Lengths(Settings solver) : solver_(std::move(solver)) {}
  /// Fails if a length is in epochs, and the net does not know how many samples it has.
  Lengths(Settings solver, const Executor& train_net);

  const Settings& solver() const { return solver_; }
  /// The iterations that it takes to see every sample; nothing if that is not known.
  std::optional<Index> epoch() const { return epoch_; }

  // These name a field by its form in iterations.
  bool has(std::string_view field) const { return solver_.has(field) || is_in_epochs(field); }
  bool is_in_epochs(std::string_view field) const;
  Index at_least(std::string_view field, Index minimum) const;
  std::vector<Index> list(std::string_view field) const;

 private:
  Index iterations(std::string_view field, float epochs) const;

  Settings solver_;
  std::optional<Index> epoch_;
};

}  // namespace caffe
