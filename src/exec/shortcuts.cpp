#include "exec/plan.hpp"
#include "graph/passes.hpp"

namespace caffe {
namespace {

// Takes in the step after the shortcut, if that only replaces its result.
bool extend(Shortcut& shortcut, const Plan& plan) {
  if (shortcut.end == plan.statistics_begin || shortcut.step.tops.size() != 1) return false;
  const Step& next = plan.steps[shortcut.end];
  if (!replaces_blob(plan, next) || next.bottoms.size() != 1 || next.tops.size() != 1 ||
      next.bottoms[0].slot != shortcut.step.result())
    return false;
  std::optional<Node> both =
      with_epilogue(plan.graph, shortcut.node, plan.graph.nodes[next.node], 0);
  if (!both) return false;
  shortcut.node = std::move(*both);
  shortcut.step.tops = next.tops;
  ++shortcut.end;
  return true;
}

}  // namespace

bool replaces_blob(const Plan& plan, const Step& step) {
  const Graph& graph = plan.graph;
  if (!graph.shows_everything || plan.backward_begin < plan.steps.size()) return false;
  const Node& node = graph.nodes[step.node];
  return step.kind == Step::Kind::kForward && step.in_place &&
         step.bottoms[0].slot == plan.data[node.bottoms[0]] &&
         graph.values[node.bottoms[0]].name == graph.values[node.tops[0]].name;
}

void add_shortcuts(Plan& plan) {
  if (!plan.graph.shows_everything) return;
  // They overlap, because a pass can start at any layer.
  for (std::size_t begin = 0; begin < plan.statistics_begin; ++begin) {
    const Step& step = plan.steps[begin];
    if (step.kind != Step::Kind::kForward) continue;
    Shortcut shortcut{plan.graph.nodes[step.node], step, begin + 1};
    while (extend(shortcut, plan)) continue;
    if (shortcut.end > begin + 1) plan.shortcuts.emplace(begin, std::move(shortcut));
  }
}

}  // namespace caffe
