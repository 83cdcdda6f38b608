#pragma once

#include "exec/plan.hpp"

namespace caffe {

/// Fails, with the figures, unless the device has memory for the weights and gradients that are not
/// allocated yet. If `arena_bytes` is given, that much more arena and the inputs must fit too.
void require_memory(const Graph& graph, std::optional<std::size_t> arena_bytes,
                    const Device& device);

}  // namespace caffe
