#include "solver/trainer.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "graph/gradients.hpp"
#include "graph/weights.hpp"
#include "solver/evaluation.hpp"
#include "solver/replicas.hpp"
#include "solver/settings_record.hpp"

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
