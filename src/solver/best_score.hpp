#pragma once

#include "solver/scores.hpp"

namespace caffe {

/// Follows the test output that `snapshot_best` names, and says when to stop early.
class BestScore {
 public:
  explicit BestScore(const Settings& solver);

  bool is_wanted() const { return !output_.empty(); }
  /// Finds the output in the first test net that has it. Fails if none has, or if it is no score.
  void find_output(const std::vector<std::unique_ptr<Executor>>& test_nets);
  /// Takes over from a snapshot, unless that followed another output.
  void restore(const std::optional<Checkpoint::Best>& best);

  /// Whether the test is as good as any before it, since a small set soon gives ties. Every rank
  /// must call this.
  bool offer(Index iteration, std::size_t net, const Scores& scores, Collective* ranks);
  const std::optional<Checkpoint::Best>& best() const { return best_; }

  Index patience() const { return patience_; }
  /// Whether that many tests have passed since the score last improved.
  bool has_stalled(Index iteration, Index test_interval) const {
    return patience_ > 0 && best_ &&
           iteration - best_->first_iteration >= patience_ * test_interval;
  }

 private:
  SourceLocation location_;
  std::string output_;
  Index patience_;
  std::optional<bool> lower_is_better_;
  std::size_t net_ = 0;
  std::optional<Checkpoint::Best> best_;
};

}  // namespace caffe
