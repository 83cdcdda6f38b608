// How a process becomes one of several ranks.
#pragma once

#include <memory>

#include "core/collective.hpp"
#include "core/device.hpp"

namespace caffe {

/// Returns null unless mpirun or a similar launcher has started this process as one of several.
std::unique_ptr<Collective> join_mpi();

/// Forks `count` ranks and returns in each of them. Call it before any thread or GPU is in use. The
/// parent never returns: it forwards signals, kills all ranks if one fails, and then exits.
std::unique_ptr<Collective> fork_ranks(int count);

/// A collective over the same ranks that can all-reduce tensors in the memory of `device`. Returns
/// null if `hosts` can already do that.
std::unique_ptr<Collective> for_device(Collective& hosts, Device& device);

}  // namespace caffe
