#include "solver/validator.hpp"

#include <glog/logging.h>

#include "net/report.hpp"

namespace caffe {

Validator::Validator(const std::vector<SolverNets::Test>& tests, const NetContext& context,
                     Executor& trained, Random random, const Pace& pace, Listener listener)
    : trained_on_(trained.device()),
      ranks_(trained.ranks()),
      beside_(&context.device != &trained_on_),
      pace_(pace),
      listener_(std::move(listener)) {
  for (const SolverNets::Test& test : tests) {
    const ExecutorOptions options{.random = random, .partner = &trained};
    tests_.push_back({std::make_unique<Executor>(test.net, context, options), test.batches});
    introduce("Test net", *tests_.back().net);
  }
}

void Validator::start(Index iteration) {
  finish();
  iteration_ = iteration;
  if (!beside_) {
    for (std::size_t i = 0; i < tests_.size(); ++i) {
      announce(i);
      report(i, run(tests_[i]));
    }
    return;
  }
  for (const TestNet& test : tests_) test.net->copy_weights_from(trained_on_);
  running_ = std::async(std::launch::async, [this] {
    std::vector<Result> results;
    results.reserve(tests_.size());
    for (const TestNet& test : tests_) results.push_back(run(test));
    return results;
  });
}

void Validator::report_if_done() {
  if (running_.valid() && running_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    finish();
}

void Validator::finish() {
  if (!running_.valid()) return;
  const std::vector<Result> results = running_.get();
  for (std::size_t i = 0; i < results.size(); ++i) {
    announce(i);
    report(i, results[i]);
  }
}

Validator::Result Validator::run(const TestNet& test) const {
  // As in Caffe, each test pass reads on from where the last one stopped.
  const Index earlier_passes =
      iteration_ / pace_.test_interval - (pace_.test_initialization || iteration_ == 0 ? 0 : 1);
  test.net->reset_metrics();
  Result result;
  together(ranks_, [&] {
    const Share share = share_of(ranks_);
    for (Index batch = share.rank; batch < test.batches; batch += share.ranks) {
      test.net->forward(earlier_passes * test.batches + batch);
      // Statistics that have seen few batches can overflow a net that is training well.
      result.loss += test.net->collect_loss(Executor::NonFinite::kAllow);
      result.scores.add(*test.net);
    }
  });
  result.scores.merge(*test.net, ranks_);
  result.loss = sum_over(ranks_, result.loss) / static_cast<double>(test.batches);
  return result;
}

std::vector<Executor*> Validator::nets() const {
  std::vector<Executor*> all;
  all.reserve(tests_.size());
  for (const TestNet& test : tests_) all.push_back(test.net.get());
  return all;
}

void Validator::announce(std::size_t net) const {
  LOG(INFO) << "Iteration " << iteration_ << ", Testing net (#" << net << ")";
}

void Validator::report(std::size_t net, const Result& result) const {
  if (pace_.test_loss) LOG(INFO) << "Test loss: " << result.loss;
  result.scores.log_numbered("Test");
  listener_(iteration_, net, result.scores);
}

}  // namespace caffe
