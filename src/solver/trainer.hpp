#pragma once

#include <array>
#include <chrono>

#include "caffe/solver.hpp"
#include "solver/best_score.hpp"
#include "solver/gradient_buckets.hpp"
#include "solver/intervals.hpp"
#include "solver/loss_window.hpp"
#include "solver/lr_schedule.hpp"
#include "solver/observer.hpp"
#include "solver/optimizer.hpp"
#include "solver/snapshots.hpp"
#include "solver/solver_nets.hpp"
#include "solver/statistics_backup.hpp"
#include "solver/update_hook.hpp"
#include "solver/validator.hpp"
#include "solver/weight_average.hpp"

namespace caffe {

/// The training loop. What it does at iteration t depends only on t, the seed, the weights and the
/// optimizer's history, so a resumed run continues exactly. It waits for a GPU only to display,
/// test, snapshot or prune, or to give an observer the loss.
class Trainer {
 public:
  using Observers = std::vector<std::unique_ptr<TrainingObserver>>;

  /// If `test_context` has another device, tests run concurrently with training.
  Trainer(const Settings& solver, const NetContext& context, const NetContext& test_context,
          const SolverOptions& options, std::unique_ptr<UpdateHook> update_hook,
          Observers observers);

  void solve(const SolverHook& hook);
  double step();
  /// The last part of a step, for a script that has made the gradients itself.
  void apply_update();
  void snapshot();
  void restore(const std::string& state_path);

  /// Takes new values of the fields in kChangeable. If one is refused, nothing changes.
  void change_settings(const std::string& fields, const std::vector<std::string>& removed);
  static constexpr std::array kChangeable{
      "base_lr",        "lr_policy", "gamma",     "power",           "stepsize",
      "stepvalue",      "min_lr",    "rampup_lr", "rampup_interval", "momentum",
      "momentum2",      "rms_decay", "delta",     "weight_decay",    "regularization_type",
      "clip_gradients", "max_iter",  "display",   "test_interval",   "snapshot"};
  /// A script has run the train net, so the next step must not repeat those batches.
  void go_on_from_pass(Index pass) { scripts_pass_ = pass; }

  double learning_rate() { return schedule_.rate(iteration_); }
  Index iteration() const { return iteration_; }
  TrainingStatus status();
  Executor& net() const { return *net_; }
  const std::vector<std::unique_ptr<Executor>>& test_nets() const { return validator_->nets(); }

  /// A Python script's callbacks, called in each step.
  std::function<void()> on_start, on_gradients_ready;

 private:
  using Clock = std::chrono::steady_clock;

  /// Only rank 0 reads and writes weights and snapshots on disk.
  bool is_first_rank() const { return shard_of(ranks_).rank == 0; }
  void choose_seed(const std::optional<Checkpoint>& state);
  void build_train_net(const NetDescription& net, const NetContext& context);
  void read_lengths();
  void build_test_nets(const SolverNets& nets, const NetContext& context,
                       const std::string& class_names_file);
  void start_average();
  void resume(const Checkpoint& state, const std::string& path);

  Index first_pass() const { return iteration_ * intervals_.iter_size + skipped_passes_; }
  bool displays() const { return intervals_.display > 0 && iteration_ % intervals_.display == 0; }
  bool tests_due() const {
    return intervals_.test_interval > 0 && iteration_ % intervals_.test_interval == 0;
  }
  /// Fails now if snapshots would later. A script that only steps may never take one.
  void claim_snapshots();
  void test_if_due();
  void advance();
  void abandon_iteration();
  void accumulate_gradients();
  void update();
  void end_iteration();
  void await_device();
  void display();
  /// Runs `work` with the weights that are tested and saved: their average, if there is one.
  void with_average(const std::function<void()>& work);
  void test();
  void take_scores(Index iteration, std::size_t net, const Scores& scores);
  void run_steps(const SolverHook& hook);
  void finish(bool has_stalled);
  void run_and_save(const SolverHook& hook);
  void observe_loss(double rate);

  Settings settings_;
  Collective* ranks_;
  bool shows_gradients_;
  Lengths lengths_;
  SolverIntervals intervals_;
  LrSchedule schedule_;
  Snapshots snapshots_;
  BestScore best_;
  float ema_decay_;
  LossWindow losses_;

  std::uint64_t seed_ = 0;
  std::unique_ptr<Executor> net_;
  std::optional<Validator> validator_;
  std::optional<GradientBuckets> buckets_;
  std::optional<Optimizer> optimizer_;
  std::optional<WeightAverage> average_;
  std::optional<StatisticsBackup> backup_;
  std::unique_ptr<UpdateHook> update_hook_;
  Observers observers_;
  SpanSink* spans_;

  bool claimed_snapshots_ = false;
  Index iteration_ = 0;
  Index scripts_pass_ = 0, skipped_passes_ = 0;
  Index saved_iteration_ = 0;  // work up to here is on disk, or was never done
  Index displayed_iteration_ = 0;
  std::optional<double> displayed_loss_;
  Clock::time_point displayed_at_;
};

}  // namespace caffe
