#include "caffe/solver.hpp"

#include "graph/weights.hpp"
#include "runtime/training.hpp"

namespace caffe {

struct Solver::State : Training {
  using Training::Training;
};

Solver::Solver(const std::string& path, const SolverOptions& options)
    : state_(std::make_unique<State>(read_solver(path), options)) {}

Solver::Solver(Solver&&) noexcept = default;
Solver& Solver::operator=(Solver&&) noexcept = default;
Solver::~Solver() = default;

void Solver::solve(const SolverHook& hook) { state_->trainer().solve(hook); }
double Solver::step() { return state_->trainer().step(); }
Index Solver::iteration() const { return state_->trainer().iteration(); }
TrainingStatus Solver::status() const { return state_->trainer().status(); }
void Solver::snapshot() { state_->trainer().snapshot(); }

void Solver::save_weights(const std::string& path) const {
  const Executor& net = state_->trainer().net();
  caffe::save_weights(net.graph(), net.device(), path);
}

}  // namespace caffe
