#include <glog/logging.h>

#include <cstdlib>

#include "core/error.hpp"
#include "core/plugin.hpp"
#include "parallel/ranks.hpp"

namespace caffe {

std::unique_ptr<Collective> join_mpi() {
  // The number of processes, as set by Open MPI, by MPICH and its derivatives, and by Slurm's srun
  // (which does not set it in the batch script itself).
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* count = std::getenv(variable);
    if (count == nullptr) continue;
    if (std::atoi(count) < 2) break;
    // Slurm's count is also inherited by whatever a step's shell runs. Ranks can only find each
    // other through a process manager.
    if (std::string_view(variable).starts_with("SLURM") && std::getenv("PMIX_RANK") == nullptr &&
        std::getenv("PMI_RANK") == nullptr) {
      LOG(WARNING) << variable << " is " << count
                   << ", but there is no MPI process manager, so this "
                   << "process trains alone. For one training over all tasks, use srun --mpi=pmix.";
      break;
    }
    void* entry = nullptr;
    try {
      entry = load_from_plugin("libcaffe_mpi.so", "caffe_join_mpi");
    } catch (const Error& error) {
      fail("this is one of ", count, " processes, but was it built with MPI? ", error.what());
    }
    std::unique_ptr<Collective> ranks(reinterpret_cast<Collective* (*)()>(entry)());
    if (ranks->shard.ranks != std::atoi(count))
      fail(variable, " is ", count, ", but MPI counts ", ranks->shard.ranks,
           " processes; start them with the mpirun of the MPI that this was built with, or unset ",
           variable, " to train alone");
    return ranks;
  }
  return nullptr;
}

}  // namespace caffe
