// What the machine, and the container around the process, let it use.
#pragma once

#include <cstddef>
#include <exception>
#include <optional>
#include <string>
#include <vector>

namespace caffe {

/// The bytes that this process may still allocate, within the machine's memory, its container's
/// limit and its address-space limit. Linux grants more than that, and kills the process later.
std::size_t free_host_memory();

/// A clause for a message about a lack of memory, which names the limits that `ulimit` has set on
/// it. It is empty if there are none.
std::string memory_limit_advice();

/// The error's message. If the system refused memory or a thread, which libraries report in their
/// own words, it also names the limits that are in force and says what to do.
std::string explain(const std::exception& error);

/// For the start of a program. It makes a refusal of memory or of a thread end in that message
/// and status 1, also on a library's own thread, where nothing can catch it.
void prepare_for_limits();

/// The numbers of the cores that this thread may run on.
std::vector<int> affinity();

/// The cores that this process can keep busy, within its affinity and its container's CPU quota, if
/// `processes` share those. OMP_NUM_THREADS overrides that, as in other numerical programs.
int available_cores(int processes = 1);

/// The cores that the CPU quota in a control group's folder pays for, if it has one.
std::optional<int> cores_in_quota(const std::string& folder);

}  // namespace caffe
