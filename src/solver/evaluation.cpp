#include "solver/evaluation.hpp"

#include <glog/logging.h>

#include "solver/coverage.hpp"

namespace caffe {

Test::Test(Executor& net, Index batches, const DetectionScoring& scoring, ClassNames names)
    : net_(&net),
      blank_(net, scoring, std::move(names)),
      batches_(batches),
      batch_size_(net.batch_size()),
      is_whole_set_(batches == kWholeSet) {
  if (is_whole_set_) cover_whole_set();
  const std::optional<Index> epoch = blank_.whole_epoch(batches_);
  batches_ = epoch.value_or(batches_);
  is_epoch_ = is_whole_set_ || epoch;
  for (const Node& node : net.graph().nodes)
    samples_ = max(samples_, is_epoch_ ? samples_of(node) : 0);
}

// A detector's scores leave out the images that fill its last batch, so that one can stay full.
void Test::cover_whole_set() {
  const Graph& graph = net_->graph();
  for (const Node& node : graph.nodes) {
    auto* source = node.layer->as<DataSource>();
    if (source == nullptr || samples_of(node) == 0) continue;
    const Index batches = divide_up(samples_of(node), graph.values[node.tops[0]].shape[0]);
    if (batches_ != kWholeSet && batches != batches_) {
      node.spec.location().fail("its samples make ", batches,
                                " batches, and those of another layer ", batches_,
                                ", so no test has each of them once");
    }
    batches_ = batches;
    if (!blank_.has_detections()) source->read_in_epochs();
  }
  if (batches_ == kWholeSet)
    graph.location.fail(
        "no layer knows how many samples it has, so give the test's number of batches");
}

void Test::log_coverage(std::string_view setting, std::string_view whole_set) const {
  if (!is_whole_set_) return caffe::log_coverage(*net_, batches_, setting, whole_set, is_epoch_);
  LOG(INFO) << "A test sees each of the " << samples_ << " samples once.";
}

void Test::forward(Index pass) const {
  try {
    net_->forward(pass);
  } catch (const LocatedError& error) {
    if (!is_whole_set_ || pass + 1 < batches_ || samples_ % batch_size_ == 0) throw;
    throw LocatedError(concat(error.what(), "; that is in the last batch, which has only ",
                              counted(samples_ % batch_size_, "sample")));
  }
}

Test::Result Test::run(const Listener& listener, Index earlier_tests, Collective* ranks,
                       Executor::NonFinite non_finite) const {
  const Index first_pass = is_epoch_ ? 0 : earlier_tests * batches_;
  net_->reset_metrics();
  Result result{blank_};
  double weights = 0;
  run_collectively(ranks, [&] {
    const Shard shard = shard_of(ranks);
    for (Index batch = shard.rank; batch < batches_; batch += shard.ranks) {
      forward(first_pass + batch);
      const Index size = net_->batch_size();
      const double weight = is_whole_set_ ? static_cast<double>(size) : 1;
      result.loss += weight * net_->collect_loss(non_finite);
      result.scores.add(*net_, batch, weight);
      weights += weight;
      const Index left = samples_ > 0 ? max<Index>(samples_ - batch * batch_size_, 0) : size;
      if (listener) listener({*net_, first_pass + batch, batch, batches_, min(size, left)});
    }
  });
  result.scores.merge(*net_, ranks);
  result.loss = all_reduce_sum(ranks, result.loss) / max(all_reduce_sum(ranks, weights), 1.0);
  return result;
}

void prepare_tests(Executor& net) {
  net.start_saving_results();
  for (const Node& node : net.graph().nodes) {
    if (const auto* layer = node.layer->as<SavesResults>()) layer->prepare_files();
  }
  check_image_lists(net.graph());
}

void end_test(const Executor& net, Collective* ranks) {
  for (const Node& node : net.graph().nodes) {
    if (auto* layer = node.layer->as<SavesResults>()) layer->end_test(ranks);
  }
}

Test::Result run_and_log(const Test& test, const Test::Listener& listener) {
  prepare_tests(test.net());
  LOG(INFO) << "Running for " << test.batches() << " iterations.";
  Test::Result result = test.run([&](const Test::Batch& batch) {
    test.blank().log_batch(batch.net, batch.number);
    if (listener) listener(batch);
  });
  end_test(test.net(), nullptr);
  test.log_coverage("-iterations", "-iterations all");
  LOG(INFO) << "Loss: " << result.loss;
  result.scores.log_plain();
  return result;
}

}  // namespace caffe
