// A net as values and the nodes that compute them. Every top is a new value, even when it reuses
// its bottom's name, so no way of writing layers in place can corrupt a gradient.
#pragma once

#include <algorithm>
#include <climits>

#include "graph/parameter.hpp"
#include "layers/layer_type.hpp"

namespace caffe {

using ValueId = int;

/// Layers `first` to `last`, both included.
struct LayerSpan {
  bool contains(int layer) const { return first <= layer && layer <= last; }

  int first = 0, last = INT_MAX - 1;
};

/// Where a value is stored, if that is among the channels of another.
struct Placement {
  ValueId whole;
  Index first_channel;
};

struct Value {
  std::string name;
  Shape shape;
  int producer = 0;  ///< the layer's position in the net
  Element element = Element::kFloat32;
  float loss_weight = 0;
  bool is_input = false;           ///< the caller supplies it
  bool is_output = false;          ///< named, and read by no layer
  bool gradient_is_given = false;  ///< by the caller; until then it is the loss weight
  bool kept = false;               ///< it and its gradient can be read after a pass
  bool has_gradient = false;
  bool has_dynamic_shape = false;  ///< its shape depends on the values that it is computed from
  std::optional<Placement> placement = std::nullopt;
};

struct Node {
  bool is_input() const { return category_of(spec) == Category::kInput; }
  bool is_linear() const { return layer->as<Linear>() != nullptr; }

  int index = 0;  ///< the position in the net of its first layer
  LayerSpec spec;
  LayerPointer layer;
  std::vector<ValueId> bottoms, tops;
  std::vector<ParameterPointer> params;
  std::vector<Shape>
      param_shapes;  ///< as this layer sees them; a layer that shares one may see another
  /// For each parameter, what the layer reads in its place, or null.
  std::vector<std::shared_ptr<Parametrization>> parametrizations;

  std::vector<bool> propagates;  ///< for each bottom, whether its gradient is needed
  std::vector<bool> learns;      ///< for each parameter, whether its gradient is needed
  Layout layout = Layout::kNchw;
  std::size_t bfloat16_bottoms = 0;  ///< how many it gets as bfloat16, counted from the first
  std::vector<int> fused;            ///< the positions of the layers fused into it
  bool is_inserted = false;          ///< a rewrite added it, so it is not in the file
};

struct Graph {
  std::vector<Shape> shapes(const std::vector<ValueId>& ids) const {
    std::vector<Shape> result;
    result.reserve(ids.size());
    for (const ValueId id : ids) result.push_back(values[id].shape);
    return result;
  }

  bool any_is_empty(const std::vector<ValueId>& ids) const {
    return std::ranges::any_of(ids, [&](ValueId id) { return values[id].shape.count() == 0; });
  }

  LinearShape linear_shape(const Node& linear) const {
    return linear.layer->as<Linear>()->linear_shape(shapes(linear.bottoms));
  }

  /// The node that computes a value. It is valid only before any graph pass.
  const Node& producer(ValueId id) const { return nodes[values[id].producer]; }

  /// The layer that computes a value, if that may end in unused rows. It is valid only before any
  /// graph pass.
  const PaddedOutput* padding_of(ValueId id) const {
    const Node& node = producer(id);
    if (category_of(node.spec) == Category::kSplit) return padding_of(node.bottoms[0]);
    const int top = properties_of(node.spec).padded_top;
    return top >= 0 && top < std::ssize(node.tops) && node.tops[top] == id
               ? node.layer->as<PaddedOutput>()
               : nullptr;
  }

  /// The source layer reached by following first bottoms. It is valid only before any graph pass.
  const Node& origin(ValueId id) const {
    const Node* node = &nodes[values[id].producer];
    while (!node->bottoms.empty()) node = &nodes[values[node->bottoms[0]].producer];
    return *node;
  }

  /// Like `producer`, but it skips nodes that a rewrite inserted. It is valid only before
  /// any graph pass.
  const Node& producer_in_prototxt(ValueId id) const {
    const Node& node = nodes[values[id].producer];
    return node.is_inserted ? producer_in_prototxt(node.bottoms[0]) : node;
  }

  std::string name;
  SourceLocation location;
  std::vector<Value> values;
  std::vector<Node> nodes;  ///< in running order
  /// A script may read and edit every blob and gradient, so no two gradients may share a tensor.
  bool shows_everything = false;
};

}  // namespace caffe
