#include "solver/trainer.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <utility>

#include "net/report.hpp"
#include "net/weights.hpp"
#include "solver/evaluation.hpp"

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
      pace_(solver),
      schedule_(solver),
      snapshots_(solver),
      losses_(context.device, pace_.average_loss),
      update_hook_(std::move(update_hook)),
      observers_(std::move(observers)),
      spans_(context.spans) {
  const bool latest = options.snapshot == "latest";
  if (!options.snapshot.empty() && !latest && !options.weights.empty()) {
    fail("give -snapshot to resume or -weights to fine-tune, but not both");
  }
  const Optimizer::Rule rule(solver);
  const SolverNets nets(solver, {NetPhase::kTrain, options.level, options.stages});
  std::vector<std::string> weights = initial_weights(solver);
  if (!options.weights.empty()) weights = options.weights;
  snapshots_.prepare();
  const std::string state_path = latest ? snapshots_.latest() : options.snapshot;
  const std::optional<Checkpoint> state =
      state_path.empty() ? std::nullopt : std::optional(open_snapshot(state_path));
  if (solver.integer("random_seed") >= 0) {
    seed_ = solver.integer("random_seed");
  } else {
    seed_ = state && state->seed ? *state->seed : draw_seed();
    LOG(INFO) << "To repeat this run, set random_seed: " << seed_;
  }
  solver.warn_unread();

  build_nets(nets, context, test_context);
  optimizer_.emplace(rule, *net_);
  if (state) {
    resume(*state, state_path);
    if (latest) snapshots_.adopt(*state);
  } else if (!weights.empty()) {
    snapshots_.spare(weights, pace_.max_iter);
    LOG(INFO) << "Finetuning from " << join(weights, ", ");
    load_weights(net_->graph(), context.device, weights, MissingWeights::kWarn);
  }
  review_initial_weights(net_->graph(), context.device);
  update_hook_->start(*net_, iteration_);
  if (pace_.iter_size > 1) backup_.emplace(*net_);
  for (const auto& observer : observers_)
    observer->started({*net_, iteration_, pace_.max_iter, pace_.display});
  displayed_at_ = Clock::now();
}

void Trainer::build_nets(const SolverNets& nets, const NetContext& context,
                         const NetContext& test_context) {
  const Random random(seed_);
  net_ = std::make_unique<Executor>(nets.train, context,
                                    ExecutorOptions{.random = random, .backward = true});
  require_loss(net_->graph());
  introduce("Train net", *net_);
  if (std::ranges::none_of(net_->graph().values, &Value::has_gradient))
    net_->graph().place.warn("no gradient reaches any weights, so nothing is learned");
  validator_.emplace(nets.tests, test_context, *net_, random.derive("test"), pace_,
                     [this](Index iteration, std::size_t net, const Scores& scores) {
                       for (const auto& observer : observers_)
                         observer->tested(iteration, net, scores);
                     });
}

void Trainer::resume(const Checkpoint& state, const std::string& path) {
  LOG(INFO) << "Resuming from " << path;
  Place{path}.blame([&] { optimizer_->restore(state.history, state.solver_type); });
  load_weights(net_->graph(), net_->device(), {state.weights_path}, MissingWeights::kFail);
  LOG_IF(WARNING, !weights_match(state))
      << state.weights_path << " has changed since " << path << " was saved";
  LOG_IF(WARNING, state.seed.value_or(seed_) != seed_)
      << path << " is from a run with another random_seed, " << state.seed.value_or(0);
  LOG_IF(WARNING, state.iteration > pace_.max_iter)
      << path << " is at iteration " << state.iteration << ", beyond max_iter";
  for (const Node& node : net_->graph().nodes) {
    if (const auto found = state.carried.find(node.spec.name); found != state.carried.end())
      node.layer->carry_in(net_->device(), found->second);
  }
  schedule_.restore(state.schedule_step);
  iteration_ = saved_iteration_ = displayed_iteration_ = state.iteration;
}

// A fault blocks every update after it, so the state to go back to is the one on the device.
void Trainer::await_device() {
  try {
    net_->check_faults();
  } catch (const PlacedError&) {
    iteration_ = net_->faulty_pass() / pace_.iter_size;
    schedule_.rewind(iteration_);
    losses_.clear();
    throw;
  }
}

void Trainer::accumulate_gradients() {
  for (Index part = 0; part < pace_.iter_size; ++part) {
    if (part > 0) net_->device().submit();
    net_->forward(iteration_ * pace_.iter_size + part);
    if (!net_->device().asynchronous()) await_device();
    net_->update_state();
    net_->backward();
  }
  losses_.record(*net_, pace_.iter_size);
}

void Trainer::advance() {
  validator_->report_if_done();
  if (tests_due() && (iteration_ > 0 || pace_.test_initialization)) test();
  Tracer* tracer = nullptr;
  for (const auto& observer : observers_) tracer = tracer != nullptr ? tracer : observer->tracer();
  net_->set_tracer(tracer);
  accumulate_gradients();
  if (displays()) display();
  const double rate = schedule_.rate(iteration_);
  if (displays()) LOG(INFO) << "Iteration " << iteration_ << ", lr = " << rate;
  observe_loss(rate);
  if (tracer != nullptr) tracer->begin(Tracer::kNoLayer, Activity::kUpdate);
  optimizer_->update(iteration_, rate);
  if (backup_) backup_->save();
  net_->device().submit();
  for (const auto& observer : observers_) observer->stepped();
  net_->set_tracer(nullptr);
  if (update_hook_->is_due(iteration_)) {
    await_device();
    update_hook_->after_update(iteration_);
  }
  ++iteration_;
  if (snapshots_.due(iteration_)) snapshot();
}

void Trainer::observe_loss(double rate) {
  for (const auto& observer : observers_) {
    if (!observer->wants_loss(iteration_)) continue;
    await_device();
    observer->measured(iteration_, losses_.mean(), rate);
  }
}

double Trainer::step() {
  advance();
  await_device();
  return losses_.latest();
}

void Trainer::display() {
  await_device();
  const Clock::time_point now = Clock::now();
  const double seconds =
      std::chrono::duration<double>(now - std::exchange(displayed_at_, now)).count();
  const Index iterations = iteration_ - std::exchange(displayed_iteration_, iteration_);
  LOG(INFO) << "Iteration " << iteration_ << " (" << static_cast<double>(iterations) / seconds
            << " iter/s, " << seconds << "s/" << pace_.display
            << " iters), loss = " << losses_.mean();
  Scores outputs;
  outputs.add(*net_);
  outputs.log_numbered("Train");
}

void Trainer::test() {
  const Span span(spans_, "solver", "test");
  await_device();
  validator_->start(iteration_);
}

void Trainer::snapshot() {
  const Span span(spans_, "solver", "snapshot");
  await_device();
  saved_iteration_ = iteration_;  // even if it fails: trying again would only fail again
  Checkpoint state{iteration_, schedule_.step(), {}, optimizer_->history(), seed_};
  state.solver_type = optimizer_->type();
  for (const Node& node : net_->graph().nodes) {
    if (auto carried = node.layer->carried_into(net_->device(), iteration_ * pace_.iter_size))
      state.carried[node.spec.name] = std::move(*carried);
  }
  snapshots_.write(*net_, std::move(state));
}

void Trainer::run_steps(const SolverHook& hook) {
  while (iteration_ < pace_.max_iter) {
    advance();
    const SolverAction action =
        hook ? hook({iteration_, pace_.max_iter, net_->batch_size() * pace_.iter_size})
             : SolverAction::kContinue;
    if (action != SolverAction::kContinue && saved_iteration_ != iteration_) snapshot();
    if (action == SolverAction::kStop) {
      validator_->finish();
      LOG(INFO) << "Optimization stopped early.";
      return;
    }
  }
  await_device();
  if (snapshots_.wanted_at_end() && (saved_iteration_ != iteration_ || !snapshots_.has_any()))
    snapshot();
  if (displays()) {
    net_->forward(iteration_ * pace_.iter_size);
    losses_.record(*net_, 1);
    await_device();
    LOG(INFO) << "Iteration " << iteration_ << ", loss = " << losses_.mean();
  }
  if (tests_due()) test();
  validator_->finish();
  update_hook_->finish();
  LOG(INFO) << "Optimization Done.";
}

void Trainer::solve(const SolverHook& hook) {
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
    observer->ended(concat(iteration_ < pace_.max_iter ? "Stopped" : "Finished", " at iteration ",
                           iteration_, "."));
}

void Trainer::run_and_save(const SolverHook& hook) {
  try {
    try {
      run_steps(hook);
    } catch (const Error&) {
      await_device();  // a fault that is waiting there came first
      throw;
    }
  } catch (const Divergence& error) {
    throw Divergence(concat(error.what(), ", at iteration ", iteration_, "; try a lower base_lr"));
  } catch (const Error&) {
    // A bad sample must not cost the iterations before it.
    attempt([&] {
      if (backup_) backup_->restore();
      if (saved_iteration_ != iteration_) snapshot();
    });
    throw;
  }
}

}  // namespace caffe
