#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "caffe/array.hpp"
#include "caffe/export.hpp"
#include "caffe/options.hpp"

namespace caffe {

class Collective;

struct SolverOptions {
  RunOptions run;
  /// Caffemodels to start from, in place of the solver's `weights`.
  std::vector<std::string> weights;
  /// A solver state to resume from. "latest" is the newest complete one under the solver's prefix;
  /// if there is none, the run starts from `weights`.
  std::string snapshot;
  /// Stages for the train net, in addition to those in the solver's `train_state`.
  std::vector<std::string> stages;
  std::optional<int> level;
  /// Run on the CPU even if the solver says `solver_mode: GPU`.
  bool force_cpu = false;
  /// Files for `solve` to write: a timeline for Perfetto, and a page with the run's curves.
  std::string trace, report;
  /// With several ranks, BatchNorm takes its statistics from the whole batch.
  bool sync_batch_norm = false;
  /// Set by `run_program`, in data-parallel training.
  Collective* ranks = nullptr;
};

struct TrainingProgress {
  Index iteration, max_iteration;
  Index images_per_iteration;
};

/// What to do after an iteration. Stopping takes a snapshot first.
enum class SolverAction { kContinue, kSnapshot, kStop };
using SolverHook = std::function<SolverAction(const TrainingProgress&)>;

/// Trains the net of a solver prototxt, with Caffe's log, tests and snapshots.
///
///     caffe::Solver("solver.prototxt").solve();
///
/// Bad input throws Error.
class CAFFE_EXPORT Solver {
 public:
  explicit Solver(const std::string& path, const SolverOptions& options = {});
  Solver(Solver&&) noexcept;
  Solver& operator=(Solver&&) noexcept;
  ~Solver();

  /// Runs to `max_iter`, calling `hook` after each iteration.
  void solve(const SolverHook& hook = {});
  /// Runs one iteration, with the tests, log lines and snapshot that are due. Returns its loss.
  double step();

  /// The number of finished iterations.
  Index iteration() const;
  void snapshot();
  void save_weights(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caffe
