#include "exec/recompute.hpp"

#include <algorithm>
#include <bit>
#include <queue>
#include <set>

namespace caffe {
namespace {

constexpr std::size_t kNever = SIZE_MAX;
// Moving a byte takes about as long as this many multiply-adds.
constexpr double kByteCost = 4;

// For each slot: whether it is freed early, and recomputed if the backward pass needs it.
using Dropped = std::vector<bool>;

// The best way to reach a cut in the forward pass.
struct Cut {
  std::size_t kept = kNever;  ///< the minimum bytes that cross this cut or an earlier one
  std::size_t previous = 0;
};

// The steps at which the current segment may begin. The cost of beginning at one is what is kept
// before it, plus what it and the later steps make that crosses the segment's end. This is a
// segment tree, so each change takes logarithmic time.
class Beginnings {
 public:
  explicit Beginnings(std::size_t steps) : leaves_(std::bit_ceil(steps)), tree_(2 * leaves_) {}

  /// With kNever for `kept`, no segment may begin there.
  void set(std::size_t step, std::size_t kept, std::size_t crossing) {
    std::size_t node = leaves_ + step;
    tree_[node] = {crossing, {plus(kept, crossing), step}};
    while ((node /= 2) > 0) {
      const Range& early = tree_[2 * node];
      const Range& late = tree_[2 * node + 1];
      const Cut longer{plus(early.best.kept, late.crossing), early.best.previous};
      tree_[node] = {early.crossing + late.crossing,
                     longer.kept < late.best.kept ? longer : late.best};
    }
  }

  Cut best() const { return tree_[1].best; }

 private:
  struct Range {
    std::size_t crossing = 0;
    Cut best;
  };

  static std::size_t plus(std::size_t kept, std::size_t bytes) {
    return kept == kNever ? kNever : kept + bytes;
  }

  std::size_t leaves_;
  std::vector<Range> tree_;
};

// The activations that the backward pass needs, and the ways to drop some of them.
class SavedActivations {
 public:
  explicit SavedActivations(const Plan& plan)
      : plan_(plan),
        slots_(plan.slots.size()),
        made_by_(plan.statistics_begin),
        freed_by_(plan.statistics_begin) {
    for (const Node& node : plan.graph.nodes) {
      for (const ParameterPointer& parameter : node.params) {
        if (updates_statistics(*node.layer) && parameter->kind == ParameterSpec::Kind::kStatistic)
          updated_.insert(parameter.get());
      }
    }
    for (std::size_t time = 0; time < plan.steps.size(); ++time) {
      for_slots(plan.steps[time], [&](SlotId id) {
        Use& use = slots_[id];
        if (time < plan.statistics_begin && use.producer == kNever) {
          use.producer = time;
          made_by_[time].push_back(id);
        }
        if (time < plan.backward_begin) use.last_forward = time;
        use.needed |= time >= plan.backward_begin;
      });
    }
    for (std::size_t step = 0; step < made_by_.size(); ++step) {
      costs_.push_back(cost_of_step(step));
      needed_before_.push_back(needed_before_.back());
      for (const SlotId id : made_by_[step]) {
        slots_[id].bytes = bytes(id);
        slots_[id].droppable = can_drop(id);
        needed_before_.back() += slots_[id].needed ? bytes(id) : 0;
        if (slots_[id].droppable && slots_[id].last_forward < made_by_.size())
          freed_by_[slots_[id].last_forward].push_back(id);
      }
    }
  }

  std::size_t producer(SlotId id) const { return slots_[id].producer; }
  const std::vector<SlotId>& made_by(std::size_t step) const { return made_by_[step]; }

  /// The cost of all the steps that have to run again, in multiply-adds.
  double cost(const Dropped& dropped) const {
    std::vector<bool> reread(slots_.size());
    const auto is_missing = [&](SlotId id) {
      return dropped[id] && (slots_[id].needed || reread[id]);
    };
    double total = 0;
    for (std::size_t step = made_by_.size(); step-- > 0;) {
      if (std::ranges::none_of(made_by_[step], is_missing)) continue;
      total += costs_[step];
      for_slots(plan_.steps[step], [&](SlotId id) { reread[id] = true; });
    }
    return total;
  }

  /// The bytes that are held when the backward pass begins. No arena can be smaller.
  std::size_t held(const Dropped& dropped) const {
    std::size_t total = 0;
    for (std::size_t id = 0; id < slots_.size(); ++id)
      total += slots_[id].needed && !dropped[id] ? slots_[id].bytes : 0;
    return total;
  }

  /// Choices that drop more and more of the activations that are cheap to recompute from saved
  /// ones, such as BatchNorm's top. Early ones are dropped first, since they would be held longest.
  std::vector<Dropped> cheap_choices() const {
    constexpr std::size_t kChoices = 16;
    Dropped dropped(slots_.size());
    std::vector<SlotId> order;
    for (std::size_t step = 0; step < made_by_.size(); ++step) {
      const auto at_hand = [&](const Operand& x) {
        return x.slot == kNoSlot || slots_[x.slot].needed || dropped[x.slot];
      };
      if (multiply_adds(step) > 0 || !std::ranges::all_of(plan_.steps[step].bottoms, at_hand))
        continue;
      for (const SlotId id : made_by_[step]) {
        if (!slots_[id].droppable || slots_[id].last_forward >= made_by_.size()) continue;
        dropped[id] = true;
        order.push_back(id);
      }
    }
    std::vector<Dropped> choices(kChoices, Dropped(slots_.size()));
    for (std::size_t choice = 0; choice < kChoices; ++choice) {
      for (std::size_t i = 0; i < order.size() * (choice + 1) / kChoices; ++i)
        choices[choice][order[i]] = true;
    }
    return choices;
  }

  /// Cuts the forward pass into segments, and keeps only what crosses a cut. While a segment is
  /// being recomputed, its own activations and those kept before it must fit in the budget.
  std::optional<Dropped> segments_within(std::size_t budget) const {
    const std::size_t steps = made_by_.size();
    const std::vector<Cut> cuts = best_cuts(budget);

    // The last segment is needed at once, and so is not recomputed; the longer it is, the better.
    std::size_t end = kNever;
    for (std::size_t begin = steps; begin-- > 0;) {
      const std::size_t inside = needed_before_[steps] - needed_before_[begin];
      if (cuts[begin].kept != kNever && cuts[begin].kept + inside <= budget) end = begin;
    }
    if (end == kNever) return std::nullopt;
    Dropped dropped(slots_.size());
    for (; end > 0; end = cuts[end].previous) {
      for (std::size_t step = cuts[end].previous; step < end; ++step) {
        for (const SlotId id : made_by_[step]) dropped[id] = !crosses(id, end);
      }
    }
    return dropped;
  }

 private:
  struct Use {
    std::size_t producer = kNever, last_forward = 0;
    std::size_t bytes = 0;  ///< if the forward pass makes it
    bool needed = false, droppable = false;
  };

  std::vector<Cut> best_cuts(std::size_t budget) const {
    const std::size_t steps = made_by_.size();
    std::vector<Cut> cuts(steps + 1);
    cuts[0].kept = 0;
    Beginnings beginnings(steps);
    std::vector<std::size_t> crossing(steps);
    std::vector<bool> fits(steps);
    const auto update = [&](std::size_t step) {
      beginnings.set(step, fits[step] ? cuts[step].kept : kNever, crossing[step]);
    };
    // Each beginning, by the value of `needed_before_` beyond which its segment no longer fits.
    using Deadline = std::pair<std::size_t, std::size_t>;
    std::priority_queue<Deadline, std::vector<Deadline>, std::greater<>> deadlines;
    for (std::size_t step = 0; step + 1 < steps; ++step) {
      fits[step] = cuts[step].kept <= budget;
      if (fits[step]) deadlines.emplace(needed_before_[step] + budget - cuts[step].kept, step);
      for (const SlotId id : made_by_[step]) crossing[step] += slots_[id].bytes;
      update(step);
      for (const SlotId id : freed_by_[step]) {
        crossing[producer(id)] -= slots_[id].bytes;
        update(producer(id));
      }
      for (; !deadlines.empty() && deadlines.top().first < needed_before_[step + 1];
           deadlines.pop()) {
        fits[deadlines.top().second] = false;
        update(deadlines.top().second);
      }
      cuts[step + 1] = beginnings.best();
    }
    return cuts;
  }

  bool crosses(SlotId id, std::size_t cut) const {
    return slots_[id].last_forward >= cut || !slots_[id].droppable;
  }

  // Some steps cannot be recomputed. By the backward pass, sources have moved to another batch and
  // shared statistics have been updated. A layer without gradients may be accumulating counts.
  bool can_drop(SlotId id) const {
    const Step& step = plan_.steps[producer(id)];
    const Node& node = plan_.graph.nodes[step.node];
    if (plan_.slots[id].kept) return false;
    if (step.kind == Step::Kind::kRelayout || step.kind == Step::Kind::kCast) return true;
    const auto changes = [&](const ParameterPointer& parameter) {
      return updated_.contains(parameter.get());
    };
    return !node.bottoms.empty() && node.layer->traits().differentiable &&
           !node.layer->traits().needs_other_ranks &&
           (updates_statistics(*node.layer) || std::ranges::none_of(node.params, changes));
  }

  std::size_t bytes(SlotId id) const {
    return plan_.slots[id].home == Slot::Home::kArena ? plan_.slots[id].type.bytes() : 0;
  }

  double cost_of_step(std::size_t step) const {
    double moved = 0;
    for_slots(plan_.steps[step], [&](SlotId id) { moved += static_cast<double>(bytes(id)); });
    return multiply_adds(step) + kByteCost * moved;
  }

  double multiply_adds(std::size_t step) const {
    const Node& node = plan_.graph.nodes[plan_.steps[step].node];
    return plan_.steps[step].kind == Step::Kind::kForward
               ? node.layer->multiply_adds(plan_.graph.shapes(node.bottoms))
               : 0;
  }

  const Plan& plan_;
  std::vector<Use> slots_;
  std::vector<std::vector<SlotId>> made_by_;
  std::vector<std::vector<SlotId>>
      freed_by_;  // the droppable slots that a step is the last to read
  std::vector<double> costs_;
  std::vector<std::size_t> needed_before_{0};  // the bytes made before a step that backward needs
  std::set<const Parameter*> updated_;
};

// Builds a plan in which each backward step is preceded by the forward steps that recompute
// its dropped operands.
class Recomputation {
 public:
  Recomputation(const Plan& original, const SavedActivations& saved, const Dropped& dropped)
      : plan(original),
        original_(original),
        saved_(saved),
        dropped_(dropped),
        copies_(dropped.size(), kNoSlot) {
    plan.steps.resize(plan.backward_begin);
    for (std::size_t time = plan.backward_begin; time < original.steps.size(); ++time) {
      for (const std::size_t step : missing_producers(original.steps[time])) recompute(step);
      for_slots(plan.steps.emplace_back(original.steps[time]),
                [&](SlotId& id) { id = source(id); });
    }
  }

  Plan plan;

 private:
  SlotId source(SlotId id) const { return dropped_[id] ? copies_[id] : id; }

  std::set<std::size_t> missing_producers(const Step& reader) const {
    std::set<std::size_t> producers;
    for (std::vector<const Step*> waiting{&reader}; !waiting.empty();) {
      const Step& step = *waiting.back();
      waiting.pop_back();
      for_slots(step, [&](SlotId id) {
        if (source(id) == kNoSlot && producers.insert(saved_.producer(id)).second)
          waiting.push_back(&original_.steps[saved_.producer(id)]);
      });
    }
    return producers;
  }

  void recompute(std::size_t step) {
    for (const SlotId id : saved_.made_by(step)) {
      copies_[id] = static_cast<SlotId>(plan.slots.size());
      plan.slots.push_back({original_.slots[id].type});
    }
    for_slots(plan.steps.emplace_back(original_.steps[step]),
              [&](SlotId& id) { id = saved_.producer(id) == step ? copies_[id] : source(id); });
    ++plan.recomputed_steps;
  }

  const Plan& original_;
  const SavedActivations& saved_;
  const Dropped& dropped_;
  std::vector<SlotId> copies_;
};

// Formats a size for -memory_limit, rounded up so that the printed limit is enough.
std::string as_limit(std::size_t bytes) {
  const bool small = bytes < 10'000'000;
  return concat(divide_up(static_cast<Index>(bytes), small ? 1000 : 1'000'000), small ? "k" : "M");
}

}  // namespace

// The choices do not depend on the limit, so the minimum limit that the error names is
// sure to work.
Plan recompute_to_fit(const Plan& plan, std::size_t limit, bool reuse) {
  const SavedActivations saved(plan);
  std::vector<Dropped> choices = saved.cheap_choices();
  for (std::size_t budget = plan.arena_bytes; budget > 0;
       budget -= divide_up(static_cast<Index>(budget), 16)) {
    std::optional<Dropped> dropped = saved.segments_within(budget);
    if (!dropped) break;
    choices.push_back(std::move(*dropped));
  }
  choices.erase(std::unique(choices.begin(), choices.end()), choices.end());

  std::multimap<double, const Dropped*> by_cost;
  for (const Dropped& dropped : choices) by_cost.emplace(saved.cost(dropped), &dropped);

  std::size_t smallest = plan.arena_bytes;
  const auto plan_for = [&](const Dropped& dropped) {
    Plan candidate = Recomputation(plan, saved, dropped).plan;
    assign_storage(candidate, reuse);
    smallest = min(smallest, candidate.arena_bytes);
    return candidate;
  };
  for (const auto& [cost, dropped] : by_cost) {
    if (saved.held(*dropped) > limit) continue;
    if (Plan candidate = plan_for(*dropped); candidate.arena_bytes <= limit) return candidate;
  }
  // The last choices hold the least, so once they are known, few others can be the minimum.
  std::ranges::reverse(choices);
  for (const Dropped& dropped : choices) {
    const std::size_t held = saved.held(dropped);
    if (held > limit && held < smallest) plan_for(dropped);
  }
  plan.graph.location.fail("the activations do not fit in the memory limit",
                           ". A larger input needs more, and the minimum for ",
                           plan.graph.values[0].shape, " is -memory_limit ", as_limit(smallest),
                           reuse ? "" : ", since -nooptimize keeps every blob");
}

}  // namespace caffe
