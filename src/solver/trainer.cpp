#include "solver/trainer.hpp"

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
#include "transform/class_names.hpp"

namespace caffe {
namespace {

// For work on the way out after an error, which a second error must not hide.
template <class Work>
void attempt(const Work& work) {
  try {
    work();
  } catch (const Error& second) {
    LOG(WARNING) << second.what();
  }
}

}  // namespace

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

// A fault blocks every update after it, so the state to go back to is the one on the device.
void Trainer::await_device() {
  try {
    net_->check_faults();
  } catch (const LocatedError&) {
    iteration_ = (net_->faulty_pass() - skipped_passes_) / intervals_.iter_size;
    schedule_.seek(iteration_);
    losses_.clear();
    throw;
  }
}

void Trainer::accumulate_gradients() {
  if (shows_gradients_) clear_gradients(net_->graph(), net_->device());
  for (Index part = 0; part < intervals_.iter_size; ++part) {
    if (part > 0) net_->device().submit();
    net_->forward(first_pass() + part);
    if (!net_->device().asynchronous()) await_device();
    net_->update_statistics();
    if (buckets_ && part + 1 == intervals_.iter_size) {
      buckets_->backward();
    } else {
      net_->backward();
    }
  }
  losses_.record(*net_, intervals_.iter_size);
}

void Trainer::test_if_due() {
  if (shows_gradients_) backup_->save();  // a script may have changed them
  validator_->report_if_done();
  if (tests_due() && (iteration_ > 0 || intervals_.test_initialization)) test();
}

void Trainer::advance() {
  if (on_start) on_start();
  skipped_passes_ += max<Index>(std::exchange(scripts_pass_, 0) - first_pass(), 0);
  Tracer* tracer = nullptr;
  for (const auto& observer : observers_) tracer = tracer != nullptr ? tracer : observer->tracer();
  net_->set_tracer(tracer);
  accumulate_gradients();
  if (displays()) display();
  const double rate = learning_rate();
  if (displays()) LOG(INFO) << "Iteration " << iteration_ << ", lr = " << rate;
  observe_loss(rate);
  if (on_gradients_ready) on_gradients_ready();
  if (tracer != nullptr) tracer->begin(Tracer::kNoLayer, Activity::kUpdate);
  update();
  for (const auto& observer : observers_) observer->stepped();
  net_->set_tracer(nullptr);
  end_iteration();
  if (snapshots_.due(iteration_)) snapshot();
}

void Trainer::update() {
  optimizer_->update(iteration_, learning_rate());
  if (backup_) backup_->save();
  net_->device().submit();
}

void Trainer::end_iteration() {
  if (update_hook_->is_due(iteration_)) {
    await_device();
    update_hook_->after_update(iteration_);
  }
  if (average_) average_->update(iteration_);
  ++iteration_;
}

void Trainer::apply_update() {
  update();
  end_iteration();
}

// Only rank 0 has observers, but all ranks must check for faults together.
void Trainer::observe_loss(double rate) {
  const auto wants_loss = [&](const auto& observer) { return observer->wants_loss(iteration_); };
  if (all_reduce_max(ranks_, std::ranges::any_of(observers_, wants_loss) ? 1 : 0) == 0) return;
  await_device();
  for (const auto& observer : observers_) {
    if (wants_loss(observer)) observer->measured(iteration_, losses_.mean(), rate);
  }
}

double Trainer::step() {
  if (snapshots_.are_periodic()) claim_snapshots();
  try {
    test_if_due();
    advance();
    await_device();
  } catch (...) {
    attempt([&] { abandon_iteration(); });
    throw;
  }
  return losses_.latest();
}

// Undoes the passes of an iteration that has not reached its update.
void Trainer::abandon_iteration() {
  if (backup_) backup_->restore();
  clear_gradients(net_->graph(), net_->device());
  if (ranks_ == nullptr) net_->collect_loss(Executor::NonFinite::kAllow);  // the passes' share
}

void Trainer::claim_snapshots() {
  if (claimed_snapshots_) return;
  snapshots_.check_size(net_->graph(), optimizer_->history_sets() + (average_ ? 1 : 0));
  run_collectively(ranks_, [&] {
    if (is_first_rank() && snapshots_.are_wanted()) snapshots_.lock();
  });
  claimed_snapshots_ = true;
}

void Trainer::display() {
  await_device();
  const Clock::time_point now = Clock::now();
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(displayed_at_, now)).count();
  const Index iterations = iteration_ - std::exchange(displayed_iteration_, iteration_);
  displayed_loss_ = losses_.mean();
  LOG(INFO) << "Iteration " << iteration_ << " (" << static_cast<double>(iterations) / seconds
            << " iter/s, " << seconds << "s/" << intervals_.display
            << " iters), loss = " << *displayed_loss_;
  Scores outputs(*net_);
  outputs.add(*net_);
  outputs.merge(*net_, ranks_);
  outputs.log_numbered("Train");
}

TrainingStatus Trainer::status() {
  TrainingStatus status{.loss = displayed_loss_};
  if (!net_->device().asynchronous() && !losses_.is_empty()) status.loss = losses_.mean();
  if (const std::optional<Index> epoch = lengths_.epoch())
    status.epochs = static_cast<double>(iteration_) / static_cast<double>(*epoch);
  if (best_.best()) status.best_score = best_.best()->score;
  return status;
}

void Trainer::with_average(const std::function<void()>& work) {
  if (!average_) return work();
  average_->swap();
  try {
    work();
  } catch (...) {
    attempt([&] { average_->swap(); });
    throw;
  }
  average_->swap();
}

void Trainer::test() {
  const Span span(spans_, "solver", "test");
  await_device();
  with_average([&] {
    copy_statistics_from_first_rank(*net_);
    validator_->start(iteration_);
    if (best_.is_wanted()) validator_->finish();  // while the net still has the tested weights
  });
}

void Trainer::take_scores(Index iteration, std::size_t net, const Scores& scores) {
  for (const auto& observer : observers_) observer->tested(iteration, net, scores);
  if (!best_.offer(iteration, net, scores, ranks_)) return;
  LOG(INFO) << "That is the best " << best_.best()->output << " so far; saving "
            << snapshots_.best_path();
  run_collectively(ranks_, [&] {
    if (is_first_rank()) snapshots_.write_best(*net_);
  });
  for (const auto& observer : observers_) observer->has_best(*best_.best());
}

void Trainer::snapshot() {
  const Span span(spans_, "solver", "snapshot");
  await_device();
  saved_iteration_ = iteration_;  // even if it fails: trying again would only fail again
  Checkpoint state{iteration_, schedule_.step(), {}, optimizer_->history(), seed_};
  state.solver_type = optimizer_->type();
  state.solver = settings_record(settings_);
  state.carried = carried_states(*net_, first_pass());
  state.best = best_.best();
  if (average_ && is_first_rank()) state.raw_weights = read_raw_weights(*net_);
  require_same_weights(*net_);
  run_collectively(ranks_, [&] {
    if (is_first_rank()) with_average([&] { snapshots_.write(*net_, std::move(state)); });
  });
}

void Trainer::run_steps(const SolverHook& hook) {
  while (iteration_ < intervals_.max_iter) {
    test_if_due();
    if (tests_due() && best_.has_stalled(iteration_, intervals_.test_interval)) return finish(true);
    advance();
    const Index images = net_->batch_size() * intervals_.iter_size * shard_of(ranks_).ranks;
    const SolverAction requested =
        hook ? hook({iteration_, intervals_.max_iter, images}) : SolverAction::kContinue;
    const auto action =
        static_cast<SolverAction>(all_reduce_max(ranks_, static_cast<int>(requested)));
    if (action != SolverAction::kContinue && saved_iteration_ != iteration_) snapshot();
    if (action == SolverAction::kStop) {
      validator_->finish();
      LOG(INFO) << "Optimization stopped early.";
      return;
    }
  }
  finish(false);
}

void Trainer::finish(bool has_stalled) {
  LOG_IF(INFO, has_stalled) << "Early stopping at iteration " << iteration_ << ", after "
                            << counted(best_.patience(), "test") << " without a better score.";
  await_device();
  const bool has_any = all_reduce_max(ranks_, snapshots_.has_any() ? 1 : 0) > 0;
  if (snapshots_.wanted_at_end() && (saved_iteration_ != iteration_ || !has_any)) snapshot();
  if (displays() && !has_stalled) {
    net_->forward(first_pass());
    losses_.record(*net_, 1);
    await_device();
    LOG(INFO) << "Iteration " << iteration_ << ", loss = " << losses_.mean();
  }
  const bool is_extra =
      !tests_due() && intervals_.test_interval > 0 && intervals_.always_tests_at_end;
  if ((tests_due() && !has_stalled) || is_extra) test();
  validator_->finish();
  const std::optional<Checkpoint::Best>& best = best_.best();
  // A run that goes on from here would not repeat an extra test, so the state must have its score.
  if (is_extra && best && best->iteration == iteration_ && saved_iteration_ == iteration_)
    snapshot();
  update_hook_->finish();
  LOG_IF(INFO, best) << "The best " << best->output << " is " << best->score << ", from iteration "
                     << best->iteration << ", in " << snapshots_.best_path();
  LOG(INFO) << "Optimization Done.";
}

void Trainer::solve(const SolverHook& hook) {
  claim_snapshots();
  LOG_IF(WARNING, iteration_ > 0 && iteration_ >= intervals_.max_iter)
      << "There is nothing left to train: this run is at iteration " << iteration_
      << ", and max_iter is " << intervals_.max_iter;
  LOG(INFO) << "Solving " << net_->graph().name;
  LOG(INFO) << "Learning Rate Policy: " << settings_.text("lr_policy");
  displayed_at_ = Clock::now();
  try {
    run_and_save(hook);
  } catch (const Error& error) {
    attempt([&] {
      for (const auto& observer : observers_) observer->ended(concat("Failed: ", error.what()));
    });
    throw;
  }
  for (const auto& observer : observers_)
    observer->ended(concat(iteration_ < intervals_.max_iter ? "Stopped" : "Finished",
                           " at iteration ", iteration_, "."));
}

void Trainer::run_and_save(const SolverHook& hook) {
  // After an error that only this rank knows of, the others would not take part.
  const auto in_step = [&](const Error& error) {
    return ranks_ == nullptr || dynamic_cast<const CollectiveError*>(&error) != nullptr;
  };
  try {
    try {
      run_steps(hook);
    } catch (const Error& error) {
      if (in_step(error)) await_device();  // a fault that is waiting there came first
      throw;
    }
  } catch (const Divergence& error) {
    throw Divergence(concat(error.what(), ", at iteration ", iteration_, "; try a lower base_lr"));
  } catch (const Error& error) {
    // A bad sample must not cost the iterations before it.
    attempt([&] {
      abandon_iteration();
      if (in_step(error) && saved_iteration_ != iteration_) snapshot();
    });
    throw;
  } catch (...) {  // a script's own exception, or its Ctrl-C
    attempt([&] { abandon_iteration(); });
    throw;
  }
}

}  // namespace caffe
