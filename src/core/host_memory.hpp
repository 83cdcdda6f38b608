#pragma once

#include <cstddef>

namespace caffe {

/// The bytes that this process may still allocate, within the machine's memory, its container's
/// limit and its address-space limit. Linux grants more than that, and kills the process later.
std::size_t free_host_memory();

}  // namespace caffe
