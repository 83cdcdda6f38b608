#include "solver/validator.hpp"

#include <glog/logging.h>

#include <unordered_set>

#include "exec/log_summary.hpp"
#include "graph/validate_labels.hpp"

namespace caffe {

Validator::Validator(const std::vector<SolverNets::Test>& tests, const NetContext& context,
                     Executor& trained, Random random, const SolverIntervals& intervals,
                     const ClassNames& names, Listeners listeners)
    : trained_on_(trained.device()),
      ranks_(trained.ranks()),
      concurrent_(&context.device != &trained_on_),
      intervals_(intervals),
      listeners_(std::move(listeners)) {
  for (const SolverNets::Test& test : tests) {
    const ExecutorOptions options{.random = random, .partner = &trained};
    Executor& net = *nets_.emplace_back(std::make_unique<Executor>(test.net, context, options));
    tests_.emplace_back(net, test.batches, test.scoring, names);
    validate_labels(net.graph());
    prepare_tests(net);
    log_summary("Test net", net);
    tests_.back().log_coverage("test_iter:", "test_whole_set: true");
  }
}

void Validator::load_own_weights(const Executor& trained, const std::vector<std::string>& paths,
                                 ShapeMismatch mismatch) const {
  std::unordered_set<std::string> shared;
  for (const Node& node : trained.graph().nodes) shared.insert(node.spec.weights_name());
  const auto has_own = [&](const Node& node) {
    return !node.params.empty() && !shared.contains(node.spec.weights_name());
  };
  for (const auto& net : nets_) {
    if (std::ranges::any_of(net->graph().nodes, has_own))
      load_weights(net->graph(), net->device(), paths, MissingWeights::kWarn, mismatch);
  }
}

void Validator::start(Index iteration) {
  finish();
  iteration_ = iteration;
  if (!concurrent_) {
    for (std::size_t i = 0; i < tests_.size(); ++i) {
      announce(i);
      report(i, run(i));
    }
    return;
  }
  for (const auto& net : nets_) net->copy_weights_from(trained_on_);
  running_ = std::async(std::launch::async, [this] {
    std::vector<Result> results;
    results.reserve(tests_.size());
    for (std::size_t i = 0; i < tests_.size(); ++i) results.push_back(run(i));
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

Validator::Result Validator::run(std::size_t net) const {
  const Index earlier_tests = divide_up(iteration_, intervals_.test_interval) -
                              (intervals_.test_initialization || iteration_ == 0 ? 0 : 1);
  // Statistics that have seen few batches can overflow a net that is training well.
  Result result = tests_[net].run(net == 0 ? listeners_.first_net_ran : nullptr, earlier_tests,
                                  ranks_, Executor::NonFinite::kAllow);
  end_test(*nets_[net], ranks_);
  return result;
}

void Validator::announce(std::size_t net) const {
  LOG(INFO) << "Iteration " << iteration_ << ", Testing net (#" << net << ")";
}

void Validator::report(std::size_t net, const Result& result) const {
  if (intervals_.test_loss) LOG(INFO) << "Test loss: " << result.loss;
  result.scores.log_numbered("Test");
  listeners_.tested(iteration_, net, result.scores);
}

}  // namespace caffe
