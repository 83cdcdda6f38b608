#include "graph/gradients.hpp"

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
    if (!flags[i] || node.layer->role(i) != Role::kLabels) continue;
    const char* message = "propagate_down is true for the labels, which have no gradient";
    i == 1 && category_of(node.spec) == Category::kLoss ? location.fail(message)
                                                        : location.warn(message);
  }
  return flags;
}

// In forward order, marks the values that depend on a learned parameter, and so could
// use a gradient.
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
    value.gradient_is_given = depends[id] && value.is_output &&
                              (value.loss_weight == 0 ? forced : graph.shows_everything);
    value.has_gradient = value.gradient_is_given || (depends[id] && value.loss_weight != 0);
  }
}

}  // namespace

void require_loss(const Graph& graph) {
  if (std::ranges::none_of(graph.values,
                           [](const Value& value) { return value.loss_weight != 0; })) {
    graph.location.fail(
        "the net has no loss in the TRAIN phase; add a loss layer, or a loss_weight");
  }
}

void mark_gradients(Graph& graph, bool forced) {
  mark_dependents(graph, forced);
  // In backward order, keeps only the marks that a gradient actually reaches.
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
