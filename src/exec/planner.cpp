#include "exec/planner.hpp"

#include <algorithm>

#include "core/lru_cache.hpp"
#include "exec/recompute.hpp"
#include "graph/shapes.hpp"
#include "layers/idle_layer.hpp"

namespace caffe {
namespace {

constexpr std::size_t kMaxCachedPlans = 64;

// The shapes from which all others follow.
using PlanKey = std::vector<std::vector<Index>>;

PlanKey key_of(const Graph& graph, const std::vector<int>& idle) {
  PlanKey key{{idle.begin(), idle.end()}};
  for (const Value& value : graph.values) {
    if (value.has_dynamic_shape || graph.nodes[value.producer].bottoms.empty() || !idle.empty())
      key.push_back(value.shape.sizes());
  }
  return key;
}

// Empty labels alone do not stop a loss: an image may have no objects.
bool lacks_work(const Graph& graph, const Node& node) {
  if (node.layer->traits().takes_empty_bottoms) return false;
  for (std::size_t i = 0; i < node.bottoms.size(); ++i) {
    if (graph.values[node.bottoms[i]].shape.count() == 0 &&
        (node.layer->role(i) == Role::kData || graph.any_is_empty(node.tops)))
      return true;
  }
  return false;
}

}  // namespace

struct Planner::Cache {
  LruCache<PlanKey, PlanPointer> plans{kMaxCachedPlans};
};

Planner::Planner(const NetContext& context)
    : context_(context), cache_(std::make_unique<Cache>()) {}
Planner::~Planner() = default;

PlanPointer Planner::plan(const Graph& graph, const std::vector<int>& idle) {
  return cache_->plans.get_or_create(key_of(graph, idle), [&] { return compile(graph, idle); });
}

void Planner::forget() { cache_->plans.clear(); }

PlanPointer Planner::compile(Graph unoptimized, const std::vector<int>& idle) const {
  if (idle.empty()) infer_shapes(unoptimized);
  Graph graph = unoptimized;
  for (Node& node : graph.nodes) {
    if (std::ranges::binary_search(idle, node.index) || lacks_work(graph, node))
      node.layer = std::make_shared<IdleLayer>(node.layer, graph.shapes(node.tops));
  }
  for (const GraphPass& pass : context_.passes) pass(graph);
  Plan plan = schedule(std::move(graph));
  const bool reuse = !context_.keeps_every_blob();
  assign_storage(plan, reuse);
  const auto is_placed = [](const Value& value) { return value.placement.has_value(); };
  if (plan.arena_bytes > context_.memory_limit &&
      std::ranges::any_of(plan.graph.values, is_placed)) {
    // Do without placements, because a slot that several steps write cannot be recomputed.
    for (Value& value : plan.graph.values) value.placement.reset();
    plan = schedule(std::move(plan.graph));
    assign_storage(plan, reuse);
  }
  if (plan.arena_bytes > context_.memory_limit)
    plan = recompute_to_fit(plan, context_.memory_limit, reuse);
  const bool is_inference = plan.backward_begin == plan.steps.size();
  if (reuse && is_inference && context_.threads > 1 && !context_.device.gpu())
    centre_storage(plan, context_.memory_limit);
  if (!context_.passes.empty()) add_shortcuts(plan);
  plan.unoptimized = std::move(unoptimized);
  return std::make_shared<Plan>(std::move(plan));
}

}  // namespace caffe
