// Where activations are snapped, and how a layer is put there.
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
  /// They work in place: all readers, and the value's name, get the result.
  std::map<ValueId, LayerPointer> after;
  /// For one node's bottom alone.
  std::map<std::pair<int, std::size_t>, LayerPointer> before;
};

/// Nodes and values are numbered afresh.
void insert_layers(Graph& graph, const Insertions& insertions);

}  // namespace caffe
