#pragma once

#include <cstddef>

namespace caffe {

/// What this process may still take, within the machine's memory, its container's limit and its
/// own. Linux grants more than that, and kills the process later.
std::size_t free_host_memory();

}  // namespace caffe
