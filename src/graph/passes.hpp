#pragma once

#include "graph/context.hpp"
#include "graph/graph.hpp"

namespace caffe {

/// One node for the work of both, if they fuse. `producer` makes bottom number `link` of `next`.
std::optional<Node> with_epilogue(const Graph& graph, const Node& producer, const Node& next,
                                  std::size_t link);

/// A bias ahead of batch statistics has a gradient of exactly zero, so it is not computed.
void skip_cancelled_biases(Graph& graph);

/// Fuses each layer that can be an epilogue into its producer, if the producer accepts it and
/// nothing else sees the value between them. See layers/fusion.hpp.
void fuse_epilogues(Graph& graph);

/// Likewise, fuses layers into their one reader, which then applies them as it loads.
void fuse_prologues(Graph& graph);

/// Lets the producer of a value measure it for the layer that normalizes it.
void gather_moments_at_source(Graph& graph);

/// Batch statistics cancel a bias ahead of them, so it is added only to the running mean.
void move_biases_to_means(Graph& graph);

/// Layers that prefer channels-last get it, and those that take either follow their bottoms, so a
/// convolutional net never changes layout between layers.
void choose_layouts(Graph& graph);

/// Convolutions store their results as bfloat16, and so do the layers that can, if a bottom is
/// stored so. What a user reads, and the scores that it is computed from, stay float32.
void choose_bfloat16(Graph& graph);

/// Lets the producers of a channels-last Concat's bottoms store them in its top.
void place_joined_values(Graph& graph);

/// The passes that suit a device, in order.
std::vector<GraphPass> graph_passes(const Device& device);

}  // namespace caffe
