#include "solver/replicas.hpp"

#include <algorithm>

#include "format/files.hpp"

namespace caffe {
namespace {

bool is_statistic(const Parameter& p) { return p.kind == ParameterSpec::Kind::kStatistic; }

// A broadcast, done as an all-reduce to which the other ranks contribute zeros.
void copy_from_first_rank(const Executor& net, bool statistics_only) {
  Collective* ranks = net.ranks();
  if (ranks == nullptr) return;
  std::vector<ParameterPointer> parameters = distinct_parameters(net.graph());
  std::erase_if(parameters, [&](const auto& p) { return statistics_only && !is_statistic(*p); });
  for (const ParameterPointer& parameter : parameters) {
    if (ranks->shard.rank > 0)
      net.device().zero(parameter->values().address, parameter->values().bytes());
    ranks->start_all_reduce(parameter->mutable_values());
  }
  ranks->finish_all_reduces();
}

std::string state_name(const Node& node, int rank) {
  return rank == 0 ? node.spec.name : concat(node.spec.name, " on rank ", rank);
}

// A node's layer and its parametrizations, if they have a state. They share one entry in a
// snapshot: a layer with parametrizations has no state itself, and theirs is only a count of
// passes.
std::vector<Stateful*> stateful_parts(const Node& node) {
  std::vector<Stateful*> parts{node.layer->as<Stateful>()};
  for (const auto& part : node.parametrizations)
    parts.push_back(dynamic_cast<Stateful*>(part.get()));
  std::erase(parts, nullptr);
  return parts;
}

}  // namespace

std::optional<Checkpoint> from_first_rank(Collective* ranks, std::optional<Checkpoint> state) {
  if (ranks == nullptr) return state;
  const std::string bytes = ranks->all_gather(state ? serialize_checkpoint(*state) : "")[0];
  return bytes.empty() || state ? state : parse_checkpoint(bytes, "the state of rank 0");
}

std::uint64_t from_first_rank(Collective* ranks, std::uint64_t seed) {
  return ranks != nullptr ? std::stoull(ranks->all_gather(concat(seed))[0]) : seed;
}

void copy_weights_from_first_rank(const Executor& net) { copy_from_first_rank(net, false); }
void copy_statistics_from_first_rank(const Executor& net) { copy_from_first_rank(net, true); }

void require_same_weights(const Executor& net) {
  if (net.ranks() == nullptr) return;
  std::vector<double> checksums;
  for (const ParameterPointer& parameter : distinct_parameters(net.graph())) {
    if (is_statistic(*parameter)) continue;
    const std::vector<float> values = read(net.device(), parameter->values()).values;
    checksums.push_back(
        checksum({reinterpret_cast<const char*>(values.data()), parameter->values().bytes()}));
  }
  const auto all = all_gather_numbers(net.ranks(), checksums);
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] != all[0])
      throw CollectiveError(concat("the weights of rank ", rank, " differ from those of rank 0"));
  }
}

std::map<std::string, Array> carried_states(const Executor& net, Index pass) {
  Checkpoint own;
  for (const Node& node : net.graph().nodes) {
    const std::vector<Stateful*> parts = stateful_parts(node);
    if (parts.empty()) continue;
    if (auto carried = parts[0]->state_before(net.device(), pass))
      own.carried[state_name(node, shard_of(net.ranks()).rank)] = std::move(*carried);
  }
  if (net.ranks() == nullptr) return own.carried;
  for (const std::string& bytes : net.ranks()->all_gather(serialize_checkpoint(own)))
    own.carried.merge(parse_checkpoint(bytes, "the state of another rank").carried);
  return own.carried;
}

// With another number of ranks, a recurrent layer's state has the wrong shape, and starts from
// zero.
void restore_carried_states(const Executor& net, const std::map<std::string, Array>& states) {
  for (const Node& node : net.graph().nodes) {
    auto found = states.find(state_name(node, shard_of(net.ranks()).rank));
    if (found == states.end()) found = states.find(state_name(node, 0));
    if (found == states.end()) continue;
    for (Stateful* part : stateful_parts(node)) part->restore_state(net.device(), found->second);
  }
}

}  // namespace caffe
