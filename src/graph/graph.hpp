// A net as values and the nodes that compute them. Every top is a new value, even when it reuses
// its bottom's name, so no way of writing layers in place can corrupt a gradient.
#pragma once

#include "layers/layer.hpp"

namespace caffe {

/// A blob of weights or statistics. Layers and nets may share one.
struct Parameter {
  OwnedTensor values;
  OwnedTensor gradient;  ///< has memory only if some net computes it
  ParameterSpec::Kind kind;
  float lr_mult = 1, decay_mult = 1;
  Filler filler;
  Random random;
  bool keeps_zeros = false;  ///< updates leave a value of zero as it is
};
using ParameterPointer = std::shared_ptr<Parameter>;

using ValueId = int;

struct Value {
  std::string name;
  Shape shape;
  int producer = 0;  ///< the layer's position in the net
  float loss_weight = 0;
  bool is_input = false;           ///< the caller supplies it
  bool is_output = false;          ///< named, and read by no layer
  bool gradient_is_given = false;  ///< the caller supplies its gradient
  bool kept = false;               ///< it and its gradient can be read after a pass
  bool has_gradient = false;
};

struct Node {
  int index = 0;  ///< the position in the net of its first layer
  LayerSpec spec;
  LayerPointer layer;
  std::vector<ValueId> bottoms, tops;
  std::vector<ParameterPointer> params;
  std::vector<Shape> param_shapes;  ///< as this layer sees them; a sharer may see others

  std::vector<bool> propagates;  ///< for each bottom, whether its gradient is needed
  std::vector<bool> learns;      ///< likewise for each parameter
  Layout layout = Layout::kNchw;
  std::vector<int> fused;    ///< the positions of the layers fused into it
  bool is_inserted = false;  ///< by a rewrite: it is none of the file's layers
};

struct Graph {
  std::vector<Shape> shapes(const std::vector<ValueId>& ids) const {
    std::vector<Shape> result;
    result.reserve(ids.size());
    for (const ValueId id : ids) result.push_back(values[id].shape);
    return result;
  }

  /// The source that a value goes back to, through first bottoms. Only before any pass.
  const Node& origin(ValueId id) const {
    const Node* node = &nodes[values[id].producer];
    while (!node->bottoms.empty()) node = &nodes[values[node->bottoms[0]].producer];
    return *node;
  }

  /// The layer of the file that makes a value. Only before any pass.
  const Node& written_producer(ValueId id) const {
    const Node& node = nodes[values[id].producer];
    return node.is_inserted ? written_producer(node.bottoms[0]) : node;
  }

  std::string name;
  SourceLocation location;
  std::vector<Value> values;
  std::vector<Node> nodes;  ///< in running order
  bool has_editable_gradients =
      false;  ///< a script writes to gradients, so no two may be one tensor
};

/// Sets the shapes of a node's tops from those of its bottoms.
void infer_tops(Graph& graph, const Node& node);

/// Follows a change of input shape through the net. Fails if the weights no longer fit.
void infer_shapes(Graph& graph);

/// Fails for a net that has nothing to minimize.
void require_loss(const Graph& graph);

/// Marks the gradients that lead from a loss to something that learns. `forced` asks for all that
/// exist, the inputs' too.
void mark_gradients(Graph& graph, bool forced);

}  // namespace caffe
