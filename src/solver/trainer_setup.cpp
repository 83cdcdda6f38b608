// How a Trainer starts, resumes and takes new settings. Its loop is in trainer.cpp.
#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "exec/log_summary.hpp"
#include "graph/gradients.hpp"
#include "graph/validate_labels.hpp"
#include "graph/weights.hpp"
#include "solver/evaluation.hpp"
#include "solver/replicas.hpp"
#include "solver/settings_record.hpp"
#include "solver/trainer.hpp"
#include "transform/class_names.hpp"

namespace caffe {

Trainer::Trainer(const Settings& solver, const NetContext& context, const NetContext& test_context,
                 const SolverOptions& options, std::unique_ptr<UpdateHook> update_hook,
                 Observers observers)
    : settings_(solver),
      ranks_(context.ranks),
      shows_gradients_(context.access != Access::kNone),
      lengths_(solver),
      intervals_(lengths_),
      schedule_(solver),
      snapshots_(solver),
      best_(solver),
      ema_decay_(WeightAverage::read_decay(solver)),
      losses_(context.device, intervals_.average_loss),
      update_hook_(std::move(update_hook)),
      observers_(std::move(observers)),
      spans_(context.spans) {
  const bool latest = options.snapshot == "latest";
  if (!options.snapshot.empty() && !latest && !options.weights.empty()) {
    fail("give -snapshot to resume or -weights to fine-tune, but not both");
  }
  Optimizer::Rule rule(solver);
  rule.update.keeps_gradient = shows_gradients_;
  const SolverNets nets(solver, {NetPhase::kTrain, options.level, options.stages});
  std::vector<std::string> weights = initial_weights(solver);
  if (!options.weights.empty()) weights = options.weights;
  const ShapeMismatch mismatch = shape_mismatch(solver);
  std::string state_path;
  if (is_first_rank()) {
    snapshots_.prepare();
    if (latest) snapshots_.lock();
    state_path = latest ? snapshots_.latest() : options.snapshot;
    LOG_IF(INFO, latest && state_path.empty())
        << "There is no intact snapshot " << snapshots_.prefix()
        << "_iter_*, so training starts afresh.";
  }
  const std::optional<Checkpoint> state = from_first_rank(
      ranks_, state_path.empty() ? std::nullopt : std::optional(open_snapshot(state_path)));
  choose_seed(state);
  solver.warn_unread();

  build_train_net(nets.train, context);
  read_lengths();
  build_test_nets(nets, test_context, options.class_names);
  optimizer_.emplace(rule, *net_);
  if (!weights.empty()) validator_->load_own_weights(*net_, weights, mismatch);
  if (state) {
    resume(*state, state_path);
    if (latest && is_first_rank()) snapshots_.adopt(*state);
  } else if (!weights.empty() && is_first_rank()) {
    snapshots_.back_up_overwritten(weights, intervals_.max_iter);
    LOG(INFO) << "Finetuning from " << join(weights, ", ");
    load_weights(net_->graph(), context.device, weights, MissingWeights::kWarn, mismatch);
  }
  if (!state) start_average();
  validate_initial_weights(net_->graph(), context.device);
  update_hook_->start(*net_, iteration_, intervals_.max_iter);
  if (intervals_.iter_size > 1 || shows_gradients_) backup_.emplace(*net_);
  const ClassNames names =
      observers_.empty() ? ClassNames() : any_class_names(nets.train, options.class_names);
  for (const auto& observer : observers_) {
    observer->started(
        {*net_, iteration_, intervals_.max_iter, intervals_.display, lengths_, names});
    if (best_.best()) observer->has_best(*best_.best());
  }
  displayed_at_ = Clock::now();
}

void Trainer::choose_seed(const std::optional<Checkpoint>& state) {
  if (settings_.integer("random_seed") >= 0) {
    seed_ = settings_.integer("random_seed");
    return;
  }
  seed_ = from_first_rank(ranks_, state && state->seed ? *state->seed : draw_seed());
  LOG(INFO) << "To repeat this run, set random_seed: " << seed_;
}

void Trainer::build_train_net(const NetDescription& net, const NetContext& context) {
  net_ = std::make_unique<Executor>(net, context,
                                    ExecutorOptions{.random = Random(seed_), .backward = true});
  if (!shows_gradients_) require_loss(net_->graph());  // a script can give them itself
  validate_labels(net_->graph());
  log_summary("Train net", *net_);
  if (std::ranges::none_of(net_->graph().values, &Value::has_gradient))
    net_->graph().location.warn("no gradient reaches any weights, so nothing is learned");
  if (ranks_ != nullptr) {
    buckets_.emplace(*net_);
    LOG(INFO) << "The " << ranks_->shard.ranks << " ranks all-reduce "
              << format_bytes(buckets_->bytes()) << " of gradients per step, in "
              << buckets_->count() << " buckets, by " << ranks_->name();
  }
}

void Trainer::read_lengths() {
  lengths_ = Lengths(settings_, *net_);
  intervals_ = SolverIntervals(lengths_);
  schedule_.read_lengths(lengths_);
  snapshots_.read_lengths(lengths_);
  LOG_IF(INFO, lengths_.is_in_epochs("max_iter"))
      << "An epoch is " << counted(lengths_.epoch().value(), "iteration") << ", so max_iter is "
      << intervals_.max_iter << '.';
}

void Trainer::build_test_nets(const SolverNets& nets, const NetContext& context,
                              const std::string& class_names_file) {
  const Validator::Listeners listeners{[this](const Test::Batch& batch) {
                                         for (const auto& observer : observers_)
                                           observer->ran_test_batch(batch);
                                       },
                                       std::bind_front(&Trainer::take_scores, this)};
  validator_.emplace(
      nets.tests, context, *net_, Random(seed_).derive("test"), intervals_,
      is_first_rank() ? stated_class_names(nets.train, class_names_file) : ClassNames(), listeners);
  best_.find_output(validator_->nets());
}

void Trainer::start_average() {
  copy_weights_from_first_rank(*net_);
  if (ema_decay_ > 0) average_.emplace(*net_, ema_decay_);
}

void Trainer::resume(const Checkpoint& state, const std::string& path) {
  LOG(INFO) << "Resuming from " << path;
  SourceLocation{path}.with_context([&] { optimizer_->restore(state.history, state.solver_type); });
  if (is_first_rank()) {
    load_weights(net_->graph(), net_->device(), {state.weights_path}, MissingWeights::kFail);
    LOG_IF(WARNING, !weights_match(state))
        << state.weights_path << " has changed since " << path << " was saved";
  }
  start_average();
  if (!state.raw_weights.empty())
    SourceLocation{path}.with_context([&] { write_raw_weights(*net_, state.raw_weights); });
  best_.restore(state.best);
  LOG_IF(WARNING, state.seed.value_or(seed_) != seed_)
      << path << " is from a run with another random_seed, " << state.seed.value_or(0);
  LOG_IF(WARNING, intervals_.max_iter > 0 && state.iteration > intervals_.max_iter)
      << path << " is at iteration " << state.iteration << ", beyond max_iter";
  restore_carried_states(*net_, state.carried);
  schedule_.seek(state.iteration);
  if (is_first_rank()) log_changed_settings(state, settings_);
  iteration_ = saved_iteration_ = displayed_iteration_ = state.iteration;
}

void Trainer::restore(const std::string& state_path) {
  resume(open_snapshot(state_path), state_path);
  scripts_pass_ = skipped_passes_ = 0;
  losses_.clear();
  if (backup_) backup_->save();
}

void Trainer::change_settings(const std::string& fields, const std::vector<std::string>& removed) {
  const Settings changed = settings_.with(fields, removed);
  const Lengths lengths(changed, *net_);
  const SolverIntervals intervals(lengths);
  LrSchedule schedule(changed);
  schedule.read_lengths(lengths);
  schedule.seek(iteration_);
  Optimizer::Rule rule(changed);
  rule.update.keeps_gradient = shows_gradients_;
  if (lengths.at_least("snapshot", 0) > 0 && !snapshots_.are_periodic()) claimed_snapshots_ = false;
  snapshots_.read_lengths(lengths);
  settings_ = changed;
  lengths_ = lengths;
  intervals_ = intervals;
  schedule_ = schedule;
  optimizer_->set_rule(rule);
}

}  // namespace caffe
