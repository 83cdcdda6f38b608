#include "core/host_limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "core/text.hpp"

namespace caffe {
namespace {

// The folders of the control groups around this process, each of whose limits counts. Lines are
// "0::PATH", or "N:CONTROLLERS:PATH" in version 1.
std::vector<std::string> control_groups(const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::size_t begin = line.find(':') + 1;
    const std::size_t end = line.find(':', begin);
    const bool unified = begin == end;
    if (!unified &&
        std::ranges::count(split(line.substr(begin, end - begin), ','), controller) == 0)
      continue;
    const std::string root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + controller;
    for (std::filesystem::path group = line.substr(end + 1);; group = group.parent_path()) {
      folders.push_back(root + group.string());
      if (!group.has_relative_path()) break;
    }
  }
  return folders;
}

std::size_t container_limit() {
  std::size_t lowest = SIZE_MAX;
  for (const std::string& folder : control_groups("memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (std::size_t limit = 0; std::ifstream(folder + file) >> limit)
        lowest = std::min(lowest, limit);
    }
  }
  return lowest;
}

}  // namespace

std::optional<int> cores_in_quota(const std::string& folder) {
  double quota = 0;  // without one, it is "max" or -1
  double period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(std::ceil(quota / period));
}

std::vector<int> affinity() {
  cpu_set_t allowed;
  const bool known = sched_getaffinity(0, sizeof(allowed), &allowed) == 0;  // not beyond 1024 cores
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!known || CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

int available_cores(int processes) {
  const char* requested = std::getenv("OMP_NUM_THREADS");
  if (const int count = requested != nullptr ? std::atoi(requested) : 0; count > 0) return count;
  auto cores = static_cast<int>(affinity().size());
  for (const std::string& folder : control_groups("cpu"))
    cores = std::min(cores, cores_in_quota(folder).value_or(cores));
  return std::max(1, cores / processes);
}

std::size_t free_host_memory() {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  static const std::size_t total = std::min(page * sysconf(_SC_PHYS_PAGES), container_limit());
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t of_files = 0;  // these pages can be dropped
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files;
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  const auto beyond = [&](std::size_t limit, std::size_t pages) {
    return limit - std::min(limit, pages * page);
  };
  return std::min(beyond(total, resident - of_files), beyond(addresses.rlim_cur, mapped));
}

}  // namespace caffe
