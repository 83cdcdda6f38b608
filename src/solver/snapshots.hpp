#pragma once

#include "solver/lengths.hpp"

namespace caffe {

/// Where a solver's snapshots go, when, and how many stay.
class Snapshots {
 public:
  explicit Snapshots(const Settings& solver);
  /// Reads the interval again, once an epoch is known.
  void read_lengths(const Lengths& lengths) { interval_ = lengths.at_least("snapshot", 0); }

  /// Fails if they could not be written. It creates nothing.
  void check_folder() const;
  /// Creates the folder now, so that no work is lost to a bad path.
  void prepare() const;
  /// Fails if another process has the prefix, and otherwise keeps others from it.
  void lock();
  /// Fails if the format cannot hold the net's weights, or that many sets of history for them.
  void check_size(const Graph& graph, int history_sets) const;

  /// Keeps a copy of any of these files that a run from iteration 0 will write over.
  void back_up_overwritten(const std::vector<std::string>& weights, Index max_iter) const;

  bool due(Index iteration) const { return interval_ > 0 && iteration % interval_ == 0; }
  bool are_periodic() const { return interval_ > 0; }
  bool wanted_at_end() const { return at_end_; }
  bool are_wanted() const { return are_periodic() || at_end_ || keeps_best_; }

  /// Whether it has written or adopted one.
  bool has_any() const { return has_any_; }

  /// The weights go first, so that a state under its final name always has them. Old ones go last.
  void write(const Executor& net, Checkpoint state);

  /// Replaces the weights of the best test so far.
  void write_best(const Executor& net);
  const std::string& prefix() const { return prefix_; }
  std::string best_path() const { return prefix_ + "_best" + weights_ending(); }

  /// The path of the newest intact solver state, or empty. Warns of damaged ones that it skips.
  std::string latest() const;
  /// The caffemodel of the best test if that is kept, and otherwise of the newest snapshot.
  std::string trained_weights() const;
  /// Takes that state, and those that its run still kept, as this run's own.
  void adopt(const Checkpoint& state);

 private:
  std::string stem(Index iteration) const { return concat(prefix_, "_iter_", iteration); }
  const char* weights_ending() const { return hdf5_ ? ".caffemodel.h5" : ".caffemodel"; }
  std::string weights_path(Index iteration) const { return stem(iteration) + weights_ending(); }
  std::string state_path(Index iteration) const {
    return stem(iteration) + (hdf5_ ? ".solverstate.h5" : ".solverstate");
  }
  void remove_surplus();

  SourceLocation location_;
  std::string prefix_;
  Index interval_, keep_;
  bool at_end_, keeps_best_, hdf5_, has_any_ = false;
  std::shared_ptr<void> lock_;
  std::vector<Checkpoint::Sibling> own_;  // oldest first
};

/// Reads a solver state, and finds its weights even if the pair has been moved.
Checkpoint open_snapshot(const std::string& path);

/// Whether the weights are still those that were saved with the state, as far as it tells.
bool weights_match(const Checkpoint& state);

}  // namespace caffe
