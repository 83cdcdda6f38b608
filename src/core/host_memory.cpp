#include "core/host_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>

namespace caffe {
namespace {

// A limit on any enclosing control group counts. Lines are "0::PATH", or "N:memory:PATH" in
// version 1.
std::size_t container_limit() {
  std::size_t lowest = SIZE_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const std::string root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    for (std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);;
         group = group.parent_path()) {
      std::size_t limit = 0;
      if (std::ifstream(root + group.string() +
                        (unified ? "/memory.max" : "/memory.limit_in_bytes")) >>
          limit)
        lowest = std::min(lowest, limit);
      if (!group.has_relative_path()) break;
    }
  }
  return lowest;
}

}  // namespace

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
