#include "graph/shapes.hpp"

namespace caffe {
namespace {

// A mask numbers the pooling's input pixels row by row, so the top needs the same width
// as that input.
void check_mask(const Graph& graph, const Node& node) {
  if (node.bottoms.size() < 2 || node.layer->role(1) != Role::kPositions) return;
  const Node& pooling = graph.producer(node.bottoms[1]);
  if (category_of(pooling.spec) != Category::kPooling) return;
  if (pooling.tops[0] == node.bottoms[1])
    node.spec.location().fail("its second bottom must be the mask, the second top of layer ",
                              quote(pooling.spec.name));
  const Shape before = graph.values[pooling.bottoms[0]].shape.slice(2, 4);
  const Shape after = graph.values[node.tops[0]].shape.slice(2, 4);
  if (after[0] >= before[0] && after[1] == before[1]) return;
  const std::string_view stem = properties_of(node.spec).size_fields;
  node.spec.location().fail("its top is ", after, ", but the mask is of the ", before,
                            " that layer ", quote(pooling.spec.name), " pooled; set ", stem,
                            "_h: ", before[0], " and ", stem, "_w: ", before[1]);
}

}  // namespace

void infer_tops(Graph& graph, const Node& node) {
  const std::vector<Shape> tops = node.spec.location().with_context(
      [&] { return node.layer->infer(graph.shapes(node.bottoms)); });
  for (std::size_t i = 0; i < node.tops.size(); ++i) {
    Value& top = graph.values[node.tops[i]];
    if (tops[i].count() == 0 && !top.has_dynamic_shape && !graph.any_is_empty(node.bottoms))
      node.spec.location().fail("the top ", quote(top.name), " is empty: ", tops[i]);
    top.shape = tops[i];
  }
  check_mask(graph, node);
}

namespace {

void infer_layer(Graph& graph, const Node& node) {
  if (node.is_input()) return;
  infer_tops(graph, node);
  const std::vector<Shape> bottoms = graph.shapes(node.bottoms);
  const std::vector<ParameterSpec> specs =
      node.spec.location().with_context([&] { return node.layer->parameters(bottoms); });
  for (std::size_t i = 0; i < specs.size(); ++i) {
    if (specs[i].shape == node.param_shapes[i]) continue;
    node.spec.location().fail("its weights are ", node.param_shapes[i], ", but a bottom of shape ",
                              bottoms[0], " needs ", specs[i].shape);
  }
}

// A layer can refuse a shape only by throwing, and a user's own may throw anything.
bool accepts_bottoms(Graph& graph, const Node& node) {
  try {
    infer_layer(graph, node);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

void infer_shapes(Graph& graph) {
  for (const Node& node : graph.nodes) infer_layer(graph, node);
}

bool accepts_shapes(Graph& graph) {
  return std::ranges::all_of(graph.nodes,
                             [&](const Node& node) { return accepts_bottoms(graph, node); });
}

std::vector<int> settle_shapes(Graph& graph, LayerSpan layers) {
  std::vector<int> unsettled;
  for (const Node& node : graph.nodes) {
    if (layers.contains(node.index)) {
      infer_layer(graph, node);
      continue;
    }
    const std::vector<Shape> tops = graph.shapes(node.tops);
    if (accepts_bottoms(graph, node) &&
        (node.index > layers.last || graph.shapes(node.tops) == tops))
      continue;
    for (std::size_t i = 0; i < tops.size(); ++i) graph.values[node.tops[i]].shape = tops[i];
    unsettled.push_back(node.index);
  }
  return unsettled;
}

}  // namespace caffe
