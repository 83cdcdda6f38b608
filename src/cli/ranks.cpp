#include "cli/ranks.hpp"

#include <glog/logging.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <numeric>
#include <thread>

#include "cli/flags.hpp"
#include "core/host_limits.hpp"
#include "parallel/ranks.hpp"
#include "runtime/gpu.hpp"

namespace caffe::cli {
namespace {

// A process that has touched CUDA cannot fork, so a child does the counting.
std::vector<int> gpus_before_forking() {
  if (FLAGS_cpu) return {};
  if (FLAGS_gpu != "all") return gpus(FLAGS_gpu);
  const pid_t child = fork();
  if (child == 0) {
    try {
      std::_Exit(count_gpus());
    } catch (const Error&) {
      std::_Exit(0);
    }
  }
  int status = 0;
  waitpid(child, &status, 0);
  std::vector<int> ids(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
  std::iota(ids.begin(), ids.end(), 0);
  return ids.empty() ? gpus("all") : ids;  // gpus() reports why there are none
}

// This rank's index among the ranks of its machine that see the same resources.
Shard shard_sharing(Collective& ranks, const std::string& resources) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string own = concat(host.data(), ' ', resources);
  const std::vector<std::string> all = ranks.all_gather(own);
  return {static_cast<int>(std::count(all.begin(), all.begin() + ranks.shard.rank, own)),
          static_cast<int>(std::ranges::count(all, own))};
}

void configure_rank(Collective& ranks, const std::vector<int>& ids, SolverOptions& options) {
  options.ranks = &ranks;
  if (!ids.empty()) {
    // A job scheduler may show each rank a different GPU as number 0.
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    const Shard shard = shard_sharing(ranks, visible != nullptr ? visible : "");
    if (std::ssize(ids) < shard.ranks)
      fail("-gpu names ", ids.size(), " GPUs for the ", shard.ranks,
           " ranks on this machine; each needs its own");
    options.run.gpu = ids[shard.rank];
  }
  const std::vector<int> cores = affinity();
  const int sharers = shard_sharing(ranks, join(cores, ",")).ranks;
  if (!is_set("threads")) options.run.threads = resolve_threads(available_cores(sharers));
  const Index used = std::ssize(cores) * ranks.local.ranks / sharers;
  const Index present = std::thread::hardware_concurrency();
  LOG_IF(WARNING, ranks.shard.rank == 0 && sharers < ranks.local.ranks && 2 * used < present)
      << "The ranks are bound to " << used << " of this machine's " << present
      << " hardware threads. To use more, give mpirun --bind-to none, or srun --cpus-per-task.";
  if (ranks.shard.rank == 0) return;
  FLAGS_minloglevel = google::GLOG_ERROR;
  options.trace = options.report = options.tensorboard = "";
}

// The others may be waiting for this rank, so it cannot ask whether they have failed too. If they
// have, as on any mistake in a prototxt, the pause lets rank 0 print the only message.
[[noreturn]] void fail_alone(Collective& ranks, const std::string& message) {
  const int rank = ranks.shard.rank;
  if (rank > 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  std::cerr << concat("error: ", rank > 0 ? concat("rank ", rank, ": ") : "", message, '\n');
  google::FlushLogFiles(google::GLOG_INFO);
  ranks.abort();
  std::_Exit(1);
}

}  // namespace

void run_as_ranks(SolverOptions options, const std::function<void(const SolverOptions&)>& work) {
  const std::vector<int> ids = gpus_before_forking();
  for (const int id : ids) {
    if (std::ranges::count(ids, id) > 1) fail("-gpu names GPU ", id, " twice");
  }
  std::unique_ptr<Collective> ranks = join_mpi();
  if (!ranks && ids.size() > 1) ranks = fork_ranks(static_cast<int>(ids.size()));
  if (!ranks) {
    if (!ids.empty()) options.run.gpu = ids[0];
    warn_if_set({"sync_batch_norm"}, "with one rank");
    return work(options);
  }
  try {
    configure_rank(*ranks, ids, options);
    work(options);
    ranks->all_gather("");  // nobody leaves while another may still fail
  } catch (const CollectiveError& error) {
    if (ranks->shard.rank == 0) std::cerr << concat("error: ", error.what(), '\n');
    ranks->all_gather("");
    throw Exit(1);
  } catch (const std::exception& error) {
    fail_alone(*ranks, explain(error));
  }
}

}  // namespace caffe::cli
