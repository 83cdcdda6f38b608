// Running a net over its test data.
#pragma once

#include "solver/scores.hpp"

namespace caffe {

/// As a number of batches: those that have each sample exactly once.
constexpr Index kWholeSet = -1;

/// The batches of a test, and what is gathered from them.
class Test {
 public:
  /// The forward pass that a test has just run.
  struct Batch {
    const Executor& net;
    Index pass;
    Index number, count;  ///< among the test's batches
    Index samples;        ///< without those that only fill a detector's last batch
  };
  using Listener = std::function<void(const Batch&)>;

  struct Result {
    Scores scores;
    double loss = 0;
  };

  /// For the whole set, it makes the data layers end their last batch with their last sample.
  Test(Executor& net, Index batches, const DetectionScoring& scoring = {}, ClassNames names = {});

  Executor& net() const { return *net_; }
  Index batches() const { return batches_; }
  /// The scores that each run starts from.
  const Scores& blank() const { return blank_; }

  /// Logs how much of the data it sees. `setting` is what counts its batches, and `whole_set` what
  /// asks for the whole set.
  void log_coverage(std::string_view setting, std::string_view whole_set) const;

  /// As in Caffe, it reads on from where the `earlier_tests` stopped, unless it is a whole epoch.
  /// The ranks take the batches round-robin.
  Result run(const Listener& listener = {}, Index earlier_tests = 0, Collective* ranks = nullptr,
             Executor::NonFinite non_finite = Executor::NonFinite::kFail) const;

 private:
  void cover_whole_set();
  void forward(Index pass) const;

  Executor* net_;
  Scores blank_;
  Index batches_, batch_size_;
  Index samples_ = 0;  // of the data set, if the test is a whole epoch
  bool is_epoch_ = false, is_whole_set_;
};

/// Lets the net's layers save their results, and reports what would go wrong with their files.
void prepare_tests(Executor& net);
/// Tells the layers that save results that the ranks' test is over.
void end_test(const Executor& net, Collective* ranks);

/// Tests the net without logging.
inline Scores score(Executor& net, Index batches) { return Test(net, batches).run().scores; }

/// Runs the test as `caffe test` does, with a line for each batch and then the means.
Test::Result run_and_log(const Test& test, const Test::Listener& listener);

}  // namespace caffe
