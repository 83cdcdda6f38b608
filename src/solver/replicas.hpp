// Keeping the ranks' replicas of a net identical. Only rank 0 reads or writes weights and
// snapshots, so the others need no access to its files. With one rank, nothing is communicated.
#pragma once

#include "exec/executor.hpp"

namespace caffe {

std::optional<Checkpoint> from_first_rank(Collective* ranks, std::optional<Checkpoint> state);
std::uint64_t from_first_rank(Collective* ranks, std::uint64_t seed);

void copy_weights_from_first_rank(const Executor& net);
/// Broadcasts BatchNorm's running statistics, which differ if each rank has seen only
/// its own batches.
void copy_statistics_from_first_rank(const Executor& net);

/// Fails if the ranks have drifted apart, as a bad link or unlike hardware might make them.
void require_same_weights(const Executor& net);

/// The state that each rank's layers carry into that forward pass, by its name in a solver state.
std::map<std::string, Array> carried_states(const Executor& net, Index pass);
void restore_carried_states(const Executor& net, const std::map<std::string, Array>& states);

}  // namespace caffe
