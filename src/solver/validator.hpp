#pragma once

#include <future>

#include "solver/evaluation.hpp"
#include "solver/intervals.hpp"
#include "solver/solver_nets.hpp"

namespace caffe {

/// A solver's test nets. On the train net's device they share its weights and memory, and training
/// waits for them. On another they run on a thread of their own, with a copy of the weights.
///
/// Either way the caller's thread does the logging, so that scores stand right below the line that
/// gives their iteration, as parsers of Caffe's log expect.
class Validator {
 public:
  struct Listeners {
    Test::Listener first_net_ran;  ///< after each batch, on the thread that tests
    std::function<void(Index iteration, std::size_t net, const Scores&)> tested;
  };

  Validator(const std::vector<SolverNets::Test>& tests, const NetContext& context,
            Executor& trained, Random random, const SolverIntervals& intervals,
            const ClassNames& names, Listeners listeners);

  /// Loads the test nets that have layers with weights which the train net lacks.
  void load_own_weights(const Executor& trained, const std::vector<std::string>& paths,
                        ShapeMismatch mismatch) const;

  /// Tests the present weights, once any earlier test has finished.
  void start(Index iteration);
  void report_if_done();
  /// Waits for a test that is under way, and reports it.
  void finish();

  const std::vector<std::unique_ptr<Executor>>& nets() const { return nets_; }

 private:
  using Result = Test::Result;

  Result run(std::size_t net) const;
  void announce(std::size_t net) const;
  void report(std::size_t net, const Result& result) const;

  Device& trained_on_;
  Collective* ranks_;  // the ranks take the batches round-robin
  bool concurrent_;
  SolverIntervals intervals_;
  Listeners listeners_;
  std::vector<std::unique_ptr<Executor>> nets_;
  std::vector<Test> tests_;
  Index iteration_ = 0;
  std::future<std::vector<Result>> running_;  // last, so that it ends before the nets do
};

}  // namespace caffe
