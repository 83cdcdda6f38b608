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
    void* entry = nullptr;
    try {
      entry = load_from_plugin("libcaffe_mpi.so", "caffe_join_mpi");
    } catch (const Error& error) {
      fail("this is one of ", count, " processes, but was it built with MPI? ", error.what());
    }
    std::unique_ptr<Collective> ranks(reinterpret_cast<Collective* (*)()>(entry)());
    if (ranks->shard.ranks != std::atoi(count))
      fail(variable, " is ", count, ", but MPI counts ", ranks->shard.ranks,
           " processes; start them with the mpirun of the MPI that this was built with");
    return ranks;
  }
  return nullptr;
}

}  // namespace caffe
