// A net compiled for one set of input shapes: a list of steps over slots of memory.
#pragma once

#include <map>

#include "graph/graph.hpp"

namespace caffe {

using SlotId = int;
constexpr SlotId kNoSlot = -1;

/// A tensor that one step writes and later steps read.
struct Slot {
  enum class Home { kArena, kInput, kOutputGradient };

  TensorType type;
  Home home = Home::kArena;
  ValueId value = 0;  ///< outside the arena: the value whose input or output gradient it is
  bool kept = false;  ///< it lasts to the end of the plan
  std::size_t offset = 0;
};

/// A tensor as a step sees it. Without a slot, the step knows only its shape.
struct Operand {
  TensorType type;
  SlotId slot = kNoSlot;
};

struct Step {
  enum class Kind {
    kForward,
    kUpdateStatistics,
    kBackward,
    kRelayout,  ///< top = bottom, in the other layout
    kCast,      ///< top = bottom, converted to or from float32
    kCopy,      ///< top = bottom, with no change of layout or element type
    kAdd,       ///< top = bottom 0 + bottom 1
    kUndoRelu,  ///< top = bottom 0, passed back through the ReLU that made bottom 1
    kFill,      ///< top = constant
    kAddLoss,   ///< loss += constant * sum(bottom)
  };

  Kind kind;
  int node;  ///< the node that the step belongs to
  std::vector<Operand> bottoms, tops, saved, top_gradients, bottom_gradients;
  float constant = 0;
  /// The step still works if its result is stored over one of the operands in `overwritable`.
  bool in_place = false;
  /// For each bottom, the operands of its gradient's tail, if the layer finishes its gradients.
  std::vector<Operand> addends, signs;
  std::vector<float> slopes;
  std::vector<Operand> wholes;  ///< the tensor that top 0 is placed in, if it is

  /// Like `in_place`, with the last saved tensor in the role of top 0 and of its gradient.
  bool saves_in_place = false;

  bool calls_layer() const {
    return kind == Kind::kForward || kind == Kind::kUpdateStatistics || kind == Kind::kBackward;
  }
  SlotId result() const {
    if (kind == Kind::kBackward) return bottom_gradients[0].slot;
    return (saves_in_place ? saved.back() : tops[0]).slot;
  }
  std::span<const Operand> overwritable() const {
    if (kind != Kind::kBackward) return std::span(bottoms).first(kind == Kind::kAdd ? 2 : 1);
    return saves_in_place ? std::span(saved).last(1) : std::span(top_gradients).first(1);
  }
};

/// Calls `visit(slot)` for each use of a slot, which it may change if the step is not constant.
template <class AnyStep, class Visit>
void for_slots(AnyStep& step, const Visit& visit) {
  for (auto* operands : {&step.bottoms, &step.tops, &step.saved, &step.top_gradients,
                         &step.bottom_gradients, &step.addends, &step.signs, &step.wholes}) {
    for (auto& operand : *operands) {
      if (operand.slot != kNoSlot) visit(operand.slot);
    }
  }
}

/// One fused step, for a pass that would otherwise run all the steps from some step up to `end`.
struct Shortcut {
  Node node;
  Step step;
  std::size_t end;
};

struct Plan {
  /// The first axis of the first blob.
  Index batch_size() const {
    const Shape& first = graph.values[0].shape;
    return first.rank() > 0 ? first[0] : 1;
  }

  /// Whether a pass stops before the step, to measure shapes that depend on values.
  bool halts_at(const Step& step) const {
    const std::vector<ValueId>& tops = graph.nodes[step.node].tops;
    return step.kind == Step::Kind::kForward && !tops.empty() &&
           graph.values[tops[0]].has_dynamic_shape;
  }

  Graph graph;  ///< after the graph passes
  std::vector<Slot> slots;
  /// The forward pass, then the updates of running statistics, then the backward pass.
  std::vector<Step> steps;
  std::size_t statistics_begin = 0, backward_begin = 0;
  std::map<std::size_t, Shortcut> shortcuts;  ///< by their first step
  std::vector<SlotId> data, gradients;        ///< the slots of each value and of its gradient
  std::size_t recomputed_steps = 0;  ///< the forward steps that the backward pass recomputes
  std::size_t arena_bytes = 0;
  std::size_t forward_bytes = 0;  ///< the peak use of the arena during the forward pass
  Graph unoptimized;              ///< before the graph passes, with this plan's shapes
};

/// Orders the work of a graph, adding changes of layout and of element type, and sums of gradients.
Plan schedule(Graph graph);

/// Whether the step is an in-place layer's, in a plan that keeps every blob for a script. A script
/// sees blobs by name, so without a backward pass, nothing misses the values that it replaces.
bool replaces_blob(const Plan& plan, const Step& step);

/// Fuses such steps into the one before them. They stay in the plan too, for a script that runs
/// some layers alone.
void add_shortcuts(Plan& plan);

/// Places the slots in one arena. With `reuse`, slots with disjoint lifetimes may share memory.
void assign_storage(Plan& plan, bool reuse);

/// Places the slots again, so that those which share memory share its middle, unless the arena
/// would grow much, or beyond `limit`. Threads divide each tensor in order, so they then mostly
/// reuse their own memory. Otherwise they overwrite what is in one another's caches, which is slow.
void centre_storage(Plan& plan, std::size_t limit);

}  // namespace caffe
