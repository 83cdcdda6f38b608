#include "graph/graph.hpp"

#include <algorithm>

namespace caffe {
namespace {

bool any(const std::vector<bool>& flags) { return std::ranges::find(flags, true) != flags.end(); }

// The file's `propagate_down`: empty, or one flag for each bottom.
std::vector<bool> read_propagate_down(const Node& node) {
  std::vector<bool> flags = node.spec.settings.flags("propagate_down");
  const SourceLocation location = node.spec.settings.location("propagate_down");
  if (!flags.empty() && flags.size() != node.bottoms.size()) {
    location.fail("there are ", flags.size(), " propagate_down values for ", node.bottoms.size(),
                  " bottoms");
  }
  for (std::size_t i = 0; i < flags.size(); ++i) {
    if (flags[i] && node.layer->role(i) == Role::kLabels) {
      location.fail("propagate_down is true for the labels, which have no gradient");
    }
  }
  return flags;
}

// Going forward: what could use a gradient, because it depends on something that learns.
void mark_dependents(Graph& graph, bool forced) {
  std::vector<bool> depends(graph.values.size());
  for (Node& node : graph.nodes) {
    const std::vector<bool> written = read_propagate_down(node);
    const bool differentiable = node.layer->traits().differentiable;
    for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
      const ValueId bottom = node.bottoms[i];
      const bool allowed = forced || written.empty() || written[i];
      const bool requested = !written.empty() && graph.values[bottom].is_input;
      node.propagates[i] = differentiable && node.layer->role(i) == Role::kData && allowed &&
                           (depends[bottom] || requested);
    }
    for (std::size_t i = 0; i < node.params.size(); ++i) {
      const Parameter& param = *node.params[i];
      node.learns[i] =
          param.kind != ParameterSpec::Kind::kStatistic && (forced || param.lr_mult != 0);
    }
    const bool source = node.bottoms.empty() && forced;
    for (const ValueId top : node.tops)
      depends[top] = source || any(node.propagates) || any(node.learns);
  }
  for (std::size_t id = 0; id < depends.size(); ++id) {
    Value& value = graph.values[id];
    value.gradient_is_given = forced && depends[id] && value.is_output && value.loss_weight == 0;
    value.has_gradient = value.gradient_is_given || (depends[id] && value.loss_weight != 0);
  }
}

// A mask counts along the rows of what was pooled, so in any other width its cells are others.
void check_mask(const Graph& graph, const Node& node) {
  if (node.bottoms.size() < 2 || node.layer->role(1) != Role::kPositions) return;
  const Node& pooling = graph.nodes[graph.values[node.bottoms[1]].producer];
  if (pooling.spec.type != "Pooling") return;
  if (pooling.tops[0] == node.bottoms[1])
    node.spec.location().fail("its second bottom must be the mask, the second top of layer ",
                              quote(pooling.spec.name));
  const Shape before = graph.values[pooling.bottoms[0]].shape.slice(2, 4);
  const Shape after = graph.values[node.tops[0]].shape.slice(2, 4);
  if (after[0] >= before[0] && after[1] == before[1]) return;
  const char* stem = node.spec.type == "Upsample" ? "upsample" : "unpool";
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
    if (tops[i].count() == 0)
      node.spec.location().fail("the top ", quote(top.name), " is empty: ", tops[i]);
    top.shape = tops[i];
  }
  check_mask(graph, node);
}

void infer_shapes(Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.layer->traits().is_input) continue;
    infer_tops(graph, node);
    const std::vector<Shape> bottoms = graph.shapes(node.bottoms);
    const std::vector<ParameterSpec> specs =
        node.spec.location().with_context([&] { return node.layer->parameters(bottoms); });
    for (std::size_t i = 0; i < specs.size(); ++i) {
      if (specs[i].shape == node.param_shapes[i]) continue;
      node.spec.location().fail("its weights are ", node.param_shapes[i],
                                ", but a bottom of shape ", bottoms[0], " needs ", specs[i].shape);
    }
  }
}

void require_loss(const Graph& graph) {
  if (std::ranges::none_of(graph.values,
                           [](const Value& value) { return value.loss_weight != 0; })) {
    graph.location.fail(
        "the net has no loss in the TRAIN phase; add a loss layer, or a loss_weight");
  }
}

void mark_gradients(Graph& graph, bool forced) {
  mark_dependents(graph, forced);
  // Going backward: of those, what a gradient actually reaches.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto reached = [&](ValueId top) { return graph.values[top].has_gradient; };
    if (std::ranges::none_of(node->tops, reached)) {
      node->propagates.assign(node->bottoms.size(), false);
      node->learns.assign(node->params.size(), false);
    }
    for (std::size_t i = 0; i < node->bottoms.size(); ++i) {
      if (node->propagates[i]) graph.values[node->bottoms[i]].has_gradient = true;
    }
  }
}

}  // namespace caffe
