#pragma once

#include "graph/context.hpp"
#include "graph/graph.hpp"

namespace caffe {

/// Makes the layers and wires them. Parameters have no memory yet, and no gradients are marked.
/// Layers take the parameters of the layer of the same name in `weights_from`, if given.
Graph build_graph(const NetDescription& description, const NetContext& context, Random random,
                  const Graph* weights_from = nullptr);

}  // namespace caffe
