#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Merges a layer into its producer, if the producer can absorb it and nothing else sees the
/// value between them: BatchNorm, Scale, ReLU and a residual sum become one pass over memory.
void fuse_epilogues(Graph& graph);

/// Where no gradient flows, a convolution takes over a following BatchNorm with fixed statistics
/// (and all that it has absorbed) or ReLU. That is as fast as folding them into the weights.
void chain_without_gradients(Graph& graph);

/// A bias ahead of batch statistics has a gradient of exactly zero, so it is not computed.
void skip_cancelled_biases(Graph& graph);

/// Layers that prefer channels-last get it, and those that take either follow their bottoms, so a
/// convolutional net never changes layout between layers.
void choose_layouts(Graph& graph);

}  // namespace caffe
