// Finding the activations to fake-quantize, and inserting layers at those points.
#pragma once

#include <map>
#include <set>

#include "graph/graph.hpp"

namespace caffe {

/// The values that a chip would write to memory, by caffe-jacinto's rules: not those between a
/// convolution and its BatchNorm or ReLU, and never labels.
std::set<ValueId> quantization_points(const Graph& graph,
                                      const std::vector<std::string>& ignored_layers);

/// Layers of one bottom and one top, to be added to a graph.
struct Insertions {
  std::string type;
  /// Inserted after a value, as if in place: the result takes over its name and all its readers.
  std::map<ValueId, LayerPointer> after;
  /// Inserted before one bottom of one node. Other readers still get the original value.
  std::map<std::pair<int, std::size_t>, LayerPointer> before;
};

/// Nodes and values are renumbered.
void insert_layers(Graph& graph, const Insertions& insertions);

}  // namespace caffe
