#include "caffe/solver.hpp"

#include "compress/pruner.hpp"
#include "net/weights.hpp"
#include "profile/training_observers.hpp"
#include "runtime/runtime.hpp"
#include "solver/trainer.hpp"

namespace caffe {
namespace {

Trainer::Observers observers_for(const SolverOptions& options, Timeline& timeline) {
  Trainer::Observers observers;
  if (!options.trace.empty()) observers.push_back(make_training_trace(options.trace, timeline));
  if (!options.report.empty()) observers.push_back(make_training_report(options.report));
  return observers;
}

}  // namespace

struct Solver::State {
  State(const Settings& solver, const SolverOptions& options)
      : runtime(Runtime::for_solver(solver, options.run, options.force_cpu,
                                    options.trace.empty() ? nullptr : &timeline)),
        tests(Runtime::for_tests(solver, options.run, options.force_cpu, runtime)),
        trainer(solver, runtime.context(), (tests ? *tests : runtime).context(), options,
                std::make_unique<Pruner>(solver), observers_for(options, timeline)) {}

  Timeline timeline{true};
  Runtime runtime;
  std::unique_ptr<Runtime> tests;
  Trainer trainer;
};

Solver::Solver(const std::string& path, const SolverOptions& options)
    : state_(std::make_unique<State>(Settings::read(path, "SolverParameter"), options)) {}
Solver::Solver(Solver&&) noexcept = default;
Solver& Solver::operator=(Solver&&) noexcept = default;
Solver::~Solver() = default;

void Solver::solve(const SolverHook& hook) { state_->trainer.solve(hook); }
double Solver::step() { return state_->trainer.step(); }
Index Solver::iteration() const { return state_->trainer.iteration(); }
void Solver::snapshot() { state_->trainer.snapshot(); }

void Solver::save_weights(const std::string& path) const {
  const Executor& net = state_->trainer.net();
  caffe::save_weights(net.graph(), net.device(), path);
}

}  // namespace caffe
