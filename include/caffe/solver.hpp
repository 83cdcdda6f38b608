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
  /// A list of the classes' names or a label map, in place of the net's `class_names_file`.
  std::string class_names;
  /// A folder for TensorBoard's event files.
  std::string tensorboard;
};

struct TrainingProgress {
  Index iteration, max_iteration;
  Index images_per_iteration;
};

/// How a run is doing. Whatever is not known is unset.
struct TrainingStatus {
  std::optional<double> epochs;      ///< how many are done
  std::optional<double> loss;        ///< as in the log; on a GPU, the last that was logged
  std::optional<double> best_score;  ///< of the output that `snapshot_best` names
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

  /// Runs to `max_iter`, or until it stops early, calling `hook` after each iteration.
  void solve(const SolverHook& hook = {});
  /// Runs one iteration, with the tests, log lines and snapshot that are due. Returns its loss.
  double step();

  /// The number of finished iterations.
  Index iteration() const;
  /// It never waits for a GPU.
  TrainingStatus status() const;
  void snapshot();
  /// With `ema_decay`, these are the weights in training, and a snapshot has their average.
  void save_weights(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace caffe
