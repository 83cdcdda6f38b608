// What the machine, and the container around the process, let it use.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace caffe {

/// The bytes that this process may still allocate, within the machine's memory, its container's
/// limit and its address-space limit. Linux grants more than that, and kills the process later.
std::size_t free_host_memory();

/// The numbers of the cores that this thread may run on.
std::vector<int> affinity();

/// The cores that this process can keep busy, within its affinity and its container's CPU quota, if
/// `processes` share those. OMP_NUM_THREADS overrides that, as in other numerical programs.
int available_cores(int processes = 1);

/// The cores that the CPU quota in a control group's folder pays for, if it has one.
std::optional<int> cores_in_quota(const std::string& folder);

}  // namespace caffe
