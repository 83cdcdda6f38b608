#pragma once

#include "exec/plan.hpp"
#include "graph/context.hpp"

namespace caffe {

using PlanPointer = std::shared_ptr<const Plan>;

/// Compiles a graph into plans: graph passes, schedule, storage, and recomputation if memory is
/// short. It caches the plans for the most recently used shapes.
class Planner {
 public:
  explicit Planner(const NetContext& context);
  ~Planner();

  /// The plan for the current shapes of the graph's sources and of its layers with dynamic shapes.
  PlanPointer plan(const Graph& graph);
  /// A plan for the forward pass up to and including `layer`. Later layers are idle, so they need
  /// not accept the shapes.
  PlanPointer plan_through(Graph graph, int layer) const;

 private:
  struct Cache;

  PlanPointer compile(Graph unoptimized) const;

  const NetContext& context_;
  std::unique_ptr<Cache> cache_;
};

}  // namespace caffe
