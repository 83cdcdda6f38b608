// Shape inference over a graph.
#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Sets the shapes of a node's tops from those of its bottoms. A top may be empty only if its shape
/// depends on values, or if a bottom is empty.
void infer_tops(Graph& graph, const Node& node);

/// Follows a change of input shape through the net. Fails if a layer or its weights no longer fit.
void infer_shapes(Graph& graph);

/// Like `infer_shapes`, for input shapes that are only a guess. Returns whether the
/// net accepts them.
bool accepts_shapes(Graph& graph);

/// Like `infer_shapes`, for a pass over some layers. The tops of earlier layers keep their shapes,
/// and so do those of later layers that refuse their bottoms. Returns the layers whose tops are
/// then not what their bottoms would give.
std::vector<int> settle_shapes(Graph& graph, LayerSpan layers);

}  // namespace caffe
