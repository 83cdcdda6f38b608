#include "solver/validator.hpp"

#include <glog/logging.h>

#include <unordered_set>

#include "exec/log_summary.hpp"
#include "graph/validate_labels.hpp"
#include "solver/coverage.hpp"

namespace caffe {

Validator::Validator(const std::vector<SolverNets::Test>& tests, const NetContext& context,
                     Executor& trained, Random random, const SolverIntervals& intervals,
                     Listener listener)
    : trained_on_(trained.device()),
      ranks_(trained.ranks()),
      concurrent_(&context.device != &trained_on_),
      intervals_(intervals),
      listener_(std::move(listener)) {
  for (const SolverNets::Test& test : tests) {
    const ExecutorOptions options{.random = random, .partner = &trained};
    auto net = std::make_unique<Executor>(test.net, context, options);
    const Scores blank(*net, test.scoring);
    validate_labels(net->graph());
    prepare_tests(*net);
    log_summary("Test net", *net);
    log_coverage(*net, test.batches, "test_iter:", blank.whole_epoch(test.batches).has_value());
    tests_.push_back({std::move(net), test.batches, blank});
  }
}

void Validator::load_own_weights(const Executor& trained, const std::vector<std::string>& paths,
                                 ShapeMismatch mismatch) const {
  std::unordered_set<std::string> shared;
  for (const Node& node : trained.graph().nodes) shared.insert(node.spec.weights_name());
  const auto has_own = [&](const Node& node) {
    return !node.params.empty() && !shared.contains(node.spec.weights_name());
  };
  for (const TestNet& test : tests_) {
    if (std::ranges::any_of(test.net->graph().nodes, has_own))
      load_weights(test.net->graph(), test.net->device(), paths, MissingWeights::kWarn, mismatch);
  }
}

void Validator::start(Index iteration) {
  finish();
  iteration_ = iteration;
  if (!concurrent_) {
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
  // As in Caffe, each test reads on from where the last one stopped, unless it is a whole epoch.
  const Index earlier_tests = iteration_ / intervals_.test_interval -
                              (intervals_.test_initialization || iteration_ == 0 ? 0 : 1);
  const std::optional<Index> epoch = test.blank.whole_epoch(test.batches);
  const Index first_pass = epoch ? 0 : earlier_tests * test.batches;
  const Index batches = epoch.value_or(test.batches);
  test.net->reset_metrics();
  Result result{test.blank};
  run_collectively(ranks_, [&] {
    const Shard shard = shard_of(ranks_);
    for (Index batch = shard.rank; batch < batches; batch += shard.ranks) {
      test.net->forward(first_pass + batch);
      // Statistics that have seen few batches can overflow a net that is training well.
      result.loss += test.net->collect_loss(Executor::NonFinite::kAllow);
      result.scores.add(*test.net, batch);
    }
  });
  end_test(*test.net, ranks_);
  result.scores.merge(*test.net, ranks_);
  result.loss = all_reduce_sum(ranks_, result.loss) / static_cast<double>(max<Index>(batches, 1));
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
  if (intervals_.test_loss) LOG(INFO) << "Test loss: " << result.loss;
  result.scores.log_numbered("Test");
  listener_(iteration_, net, result.scores);
}

}  // namespace caffe
