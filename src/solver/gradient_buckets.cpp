#include "solver/gradient_buckets.hpp"

#include <algorithm>
#include <utility>

namespace caffe {
namespace {

constexpr Index kAlignment = 64;  // floats
// Smaller messages would be mostly latency, and larger ones would start too late.
constexpr Index kMinBucket = 1 << 14;
constexpr Index kMaxBucket = 1 << 23;
constexpr Index kUsualBuckets = 4;

Index padded_count(const Parameter& parameter) {
  return round_up(parameter.values().count(), kAlignment);
}

}  // namespace

GradientBuckets::GradientBuckets(Executor& net) : net_(net) {
  std::vector<ParameterPointer> parameters = distinct_parameters(net.graph());
  std::erase_if(parameters, [](const ParameterPointer& p) { return !p->gradient; });
  Index total = 0;
  for (const ParameterPointer& parameter : parameters) total += padded_count(*parameter);
  const Index enough = std::clamp(total / kUsualBuckets, kMinBucket, kMaxBucket);

  std::vector<Parameter*> members;
  for (Index filled = 0; !parameters.empty(); parameters.pop_back()) {
    members.push_back(parameters.back().get());
    filled += padded_count(*members.back());
    if (filled < enough && parameters.size() > 1) continue;
    add_bucket(std::exchange(members, {}));
    filled = 0;
  }
  net.parameters_moved();
}

void GradientBuckets::add_bucket(const std::vector<Parameter*>& members) {
  Index end = 0;
  for (const Parameter* member : members) end += padded_count(*member);
  const OwnedTensor& bucket = buckets_.emplace_back(net_.device(), Shape{end});
  for (Parameter* member : members) {
    end -= padded_count(*member);
    member->gradient = bucket.part(end, member->values().shape);
    bucket_of_[member] = buckets_.size() - 1;
  }
}

void GradientBuckets::backward() {
  Collective& ranks = *net_.ranks();
  std::vector<int> awaited(buckets_.size());  // the layers that have yet to add to each
  const auto tally = [&](const Node& node, int change) {
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      if (node.learns[i]) awaited[bucket_of_.at(node.params[i].get())] += change;
    }
  };
  for (const Node& node : net_.plan().graph.nodes) tally(node, 1);

  std::size_t started = 0;
  const auto send_finished = [&] {
    while (started < buckets_.size() && awaited[started] == 0)
      ranks.start_all_reduce(buckets_[started++]);
  };
  net_.backward({}, [&](const Node& node) {
    tally(node, -1);
    send_finished();
    ranks.make_progress();
  });
  send_finished();
  ranks.finish_all_reduces();
}

std::size_t GradientBuckets::bytes() const {
  std::size_t total = 0;
  for (const Tensor& bucket : buckets_) total += bucket.bytes();
  return total;
}

}  // namespace caffe
