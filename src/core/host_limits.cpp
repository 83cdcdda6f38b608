#include "core/host_limits.hpp"

#include <execinfo.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <system_error>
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

// SIZE_MAX if there is none.
std::size_t process_limit(int resource) {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

// A thread needs addresses for its stack, and counts as a process.
std::string thread_limit_advice() {
  std::string advice = memory_limit_advice();
  if (const std::size_t processes = process_limit(RLIMIT_NPROC); processes != SIZE_MAX) {
    advice += concat("; ulimit -u allows the user ", processes, " processes and threads",
                     advice.empty() ? ", so raise that limit" : "");
  }
  for (const std::string& folder : control_groups("pids")) {
    if (std::size_t limit = 0; std::ifstream(folder + "/pids.max") >> limit)
      return concat(advice, "; the container's pids.max allows ", limit, " processes and threads");
  }
  return advice;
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
  std::size_t unused = 0;
  std::size_t data = 0;
  std::ifstream("/proc/self/statm") >> mapped >> resident >> of_files >> unused >> unused >> data;
  const auto beyond = [&](std::size_t limit, std::size_t pages) {
    return limit - std::min(limit, pages * page);
  };
  return std::min({beyond(total, resident - of_files), beyond(process_limit(RLIMIT_AS), mapped),
                   beyond(process_limit(RLIMIT_DATA), data)});
}

std::string memory_limit_advice() {
  std::string advice;
  for (const auto& [resource, flag, what] :
       {std::tuple(RLIMIT_AS, 'v', "address space"), {RLIMIT_DATA, 'd', "data segment"}}) {
    if (const std::size_t bytes = process_limit(resource); bytes != SIZE_MAX)
      advice += concat("; ulimit -", flag, " ", bytes / 1024, " limits the ", what, " to ",
                       format_bytes(bytes), ", so raise that limit");
  }
  return advice;
}

std::string explain(const std::exception& error) {
  std::string message =
      dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
  const auto says = [&](const std::string& words) {
    return message.find(words) != std::string::npos;
  };
  if (says("; ulimit -")) return message;
  // The standard library gives only the system's reason, and oneTBB names the function too.
  const std::string refusal = std::generic_category().message(EAGAIN);
  if (message == refusal || says("pthread_create"))
    return concat("cannot start a thread: ", refusal, thread_limit_advice(),
                  "; or use fewer -threads");
  // These are our words, C++'s, the system's, the dynamic loader's, OpenCV's and libjpeg's.
  const bool lacks_memory = says("out of memory") || says("bad_alloc") ||
                            says(std::generic_category().message(ENOMEM)) ||
                            says("failed to map segment") || says("Insufficient memory");
  return lacks_memory ? concat(trim_right(message, "\n"), memory_limit_advice()) : message;
}

void prepare_for_limits() {
  static const std::terminate_handler otherwise = std::set_terminate([] {
    try {
      if (const std::exception_ptr thrown = std::current_exception())
        std::rethrow_exception(thrown);
    } catch (const std::exception& error) {
      if (const std::string message = explain(error); message != error.what()) {
        std::cerr << "error: " << message << '\n';
        std::_Exit(1);
      }
    } catch (...) {
      otherwise();
    }
    otherwise();
  });
  if (memory_limit_advice().empty()) return;
  mallopt(M_ARENA_MAX, 1);  // or each thread reserves 64 MB of addresses
  // The C library loads its unwinder on first need, and aborts if there is no memory left by then.
  void* frame = nullptr;
  backtrace(&frame, 1);
}

}  // namespace caffe
