#pragma once

#include "exec/plan.hpp"

namespace caffe {

/// Fails, with the figures, unless there is room for the weights and gradients that the graph does
/// not have yet; and, if it is to run, for its inputs and so much more arena.
void require_memory(const Graph& graph, std::optional<std::size_t> arena_bytes,
                    const Device& device);

}  // namespace caffe
