#pragma once

#include <chrono>

#include "caffe/solver.hpp"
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

namespace caffe {

/// The training loop. What it does at iteration t depends only on t, the seed, the weights and the
/// optimizer's history, so a resumed run continues exactly. It waits for a GPU only to display,
/// test or snapshot.
class Trainer {
 public:
  using Observers = std::vector<std::unique_ptr<TrainingObserver>>;

  /// With a `test_context` of their own, tests run concurrently with training.
  Trainer(const Settings& solver, const NetContext& context, const NetContext& test_context,
          const SolverOptions& options, std::unique_ptr<UpdateHook> update_hook,
          Observers observers);

  void solve(const SolverHook& hook);
  double step();
  /// The last part of a step, for a script that has made the gradients itself.
  void apply_update();
  void snapshot();
  void restore(const std::string& state_path);

  Index iteration() const { return iteration_; }
  Executor& net() const { return *net_; }
  std::vector<Executor*> test_nets() const { return validator_->nets(); }

  /// A Python script's callbacks, called in each step.
  std::function<void()> on_start, on_gradients_ready;

 private:
  using Clock = std::chrono::steady_clock;

  /// Only rank 0 reads and writes weights and snapshots on disk.
  bool is_first_rank() const { return shard_of(ranks_).rank == 0; }
  void choose_seed(const std::optional<Checkpoint>& state);
  void build_nets(const SolverNets& nets, const NetContext& context,
                  const NetContext& test_context);
  void resume(const Checkpoint& state, const std::string& path);

  bool displays() const { return intervals_.display > 0 && iteration_ % intervals_.display == 0; }
  bool tests_due() const {
    return intervals_.test_interval > 0 && iteration_ % intervals_.test_interval == 0;
  }
  /// Fails now if snapshots would later. A script that only steps may never take one.
  void claim_snapshots();
  void advance();
  void abandon_iteration();
  void accumulate_gradients();
  void update(double rate);
  void end_iteration();
  void await_device();
  void display();
  void test();
  void run_steps(const SolverHook& hook);
  void run_and_save(const SolverHook& hook);
  void observe_loss(double rate);

  Settings settings_;
  Collective* ranks_;
  bool shows_gradients_;
  SolverIntervals intervals_;
  LrSchedule schedule_;
  Snapshots snapshots_;
  LossWindow losses_;

  std::uint64_t seed_ = 0;
  std::unique_ptr<Executor> net_;
  std::optional<Validator> validator_;
  std::optional<GradientBuckets> buckets_;
  std::optional<Optimizer> optimizer_;
  std::optional<StatisticsBackup> backup_;
  std::unique_ptr<UpdateHook> update_hook_;
  Observers observers_;
  SpanSink* spans_;

  bool claimed_snapshots_ = false;
  Index iteration_ = 0;
  Index saved_iteration_ = 0;  // work up to here is on disk, or was never done
  Index displayed_iteration_ = 0;
  Clock::time_point displayed_at_;
};

}  // namespace caffe
