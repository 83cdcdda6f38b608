#pragma once

#include "graph/graph.hpp"

namespace caffe {

/// Fuses each layer that can be an epilogue into its producer, if the producer accepts it and
/// nothing else sees the value between them. See layers/fusion.hpp.
void fuse_epilogues(Graph& graph);

/// A bias ahead of batch statistics has a gradient of exactly zero, so it is not computed.
void skip_cancelled_biases(Graph& graph);

/// Layers that prefer channels-last get it, and those that take either follow their bottoms, so a
/// convolutional net never changes layout between layers.
void choose_layouts(Graph& graph);

}  // namespace caffe
