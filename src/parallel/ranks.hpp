// How a process becomes one of several ranks.
#pragma once

#include <memory>

#include "core/collective.hpp"
#include "core/device.hpp"

namespace caffe {

/// Null, unless mpirun or the like has started this process among others.
std::unique_ptr<Collective> join_mpi();

/// Returns in each of `count` new processes, which must be before any thread or GPU is in use.
/// This one stays behind to pass signals on, ends them all if one fails, and then exits.
std::unique_ptr<Collective> fork_ranks(int count);

/// The same ranks, summing tensors in the memory of `device`; null if `hosts` itself can do that.
std::unique_ptr<Collective> for_device(Collective& hosts, Device& device);

}  // namespace caffe
