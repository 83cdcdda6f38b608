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
  /// `idle` is the result of `settle_shapes`: those layers will compute nothing.
  PlanPointer plan(const Graph& graph, const std::vector<int>& idle = {});
  /// Drops the plans, after a change of the graph other than of shapes.
  void forget();

 private:
  struct Cache;

  PlanPointer compile(Graph unoptimized, const std::vector<int>& idle) const;

  const NetContext& context_;
  std::unique_ptr<Cache> cache_;
};

}  // namespace caffe
