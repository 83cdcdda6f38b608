#include "runtime/training.hpp"

#include "compress/pruner.hpp"
#include "judge/whole_images.hpp"
#include "profile/training_observers.hpp"

namespace caffe {
namespace {

Trainer::Observers observers_for(const SolverOptions& options, Timeline& timeline) {
  Trainer::Observers observers;
  if (!options.trace.empty()) observers.push_back(make_training_trace(options.trace, timeline));
  if (!options.report.empty()) observers.push_back(make_training_report(options.report));
  if (!options.tensorboard.empty())
    observers.push_back(make_tensorboard_writer(options.tensorboard));
  return observers;
}

NetContext for_training(Runtime& runtime, const SolverOptions& options, const Script& script) {
  NetContext context = runtime.context(script);
  if (options.ranks != nullptr) context.ranks = &runtime.join(*options.ranks);
  context.sync_batch_norm = options.ranks != nullptr && options.sync_batch_norm;
  return context;
}

// The ranks take a test's batches round-robin, so a test net needs no communication.
NetContext for_testing(const Runtime& runtime, const Settings& solver, const SolverOptions& options,
                       const Script& script) {
  NetContext context = runtime.context(script);
  context.pass_stride = shard_of(options.ranks).ranks;
  context.keeps_scored = !options.report.empty();  // for its sample predictions
  if (solver.flag("test_whole_images")) score_whole_images(context);
  return context;
}

}  // namespace

Training::Training(const Settings& solver, const SolverOptions& options, const Script& script)
    : runtime_(Runtime::for_solver(solver, options, options.trace.empty() ? nullptr : &timeline_)),
      test_runtime_(Runtime::for_tests(solver, options, runtime_)),
      context_(for_training(runtime_, options, script)),
      test_context_(
          for_testing(test_runtime_ ? *test_runtime_ : runtime_, solver, options, script)),
      trainer_(solver, context_, test_context_, options, std::make_unique<Pruner>(solver),
               observers_for(options, timeline_)) {}

}  // namespace caffe
