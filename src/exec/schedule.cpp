#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "exec/plan.hpp"

namespace caffe {
namespace {

TensorType typed(const Shape& shape, Layout layout, Element element = Element::kFloat32) {
  return {shape, shape.rank() == 4 ? layout : Layout::kNchw, element};
}

std::vector<Operand> shapes_only(std::vector<Operand> operands) {
  for (Operand& operand : operands) operand.slot = kNoSlot;
  return operands;
}

class Scheduler {
 public:
  explicit Scheduler(Graph graph) : plan_{std::move(graph)} {
    plan_.data.assign(values().size(), kNoSlot);
    plan_.gradients.assign(values().size(), kNoSlot);
    for (const Node& each : plan_.graph.nodes) {
      for (std::size_t i = 0; i < each.bottoms.size(); ++i)
        terms_to_come_[each.bottoms[i]] += each.propagates[i] ? 1 : 0;
      const std::optional<float> slope = each.layer->traits().final_relu;
      if (!slope || !values()[each.tops[0]].has_gradient) continue;
      // place_joined_values has seen to it that all parts of the whole end in this ReLU.
      const std::optional<Placement>& placement = values()[each.tops[0]].placement;
      relus_to_undo_[placement ? placement->whole : each.tops[0]] = *slope;
    }
  }

  Plan run() && {
    const int count = static_cast<int>(plan_.graph.nodes.size());
    for (current_ = 0; current_ < count; ++current_) forward();
    plan_.statistics_begin = plan_.steps.size();
    for (current_ = 0; current_ < count; ++current_) update_statistics();
    plan_.backward_begin = plan_.steps.size();
    for (current_ = count - 1; current_ >= 0; --current_) backward();

    for (std::size_t id = 0; id < values().size(); ++id) {
      for (const SlotId slot : {plan_.data[id], plan_.gradients[id]}) {
        if (slot != kNoSlot && values()[id].kept) plan_.slots[slot].kept = true;
      }
    }
    return std::move(plan_);
  }

 private:
  const std::vector<Value>& values() const { return plan_.graph.values; }
  const Node& node() const { return plan_.graph.nodes[current_]; }

  Operand fresh(const TensorType& type, Slot::Home home = Slot::Home::kArena, ValueId value = 0) {
    plan_.slots.push_back({type, home, value});
    return as_stored(static_cast<SlotId>(plan_.slots.size()) - 1);
  }

  Operand as_stored(SlotId slot) const { return {plan_.slots[slot].type, slot}; }

  // The slot's contents converted to another type. Each conversion is done at most once.
  SlotId converted(Step::Kind kind, SlotId slot, const TensorType& type) {
    const auto [entry, is_new] = converted_.try_emplace({slot, type.layout, type.element});
    if (is_new) {
      const Operand copy = fresh(type);
      plan_.steps.push_back({kind, current_, {as_stored(slot)}, {copy}});
      entry->second = copy.slot;
    }
    return entry->second;
  }

  SlotId with_element(SlotId slot, Element element) {
    const TensorType type = plan_.slots[slot].type;
    if (type.element == element) return slot;
    return converted(Step::Kind::kCast, slot, {type.shape, type.layout, element});
  }

  // The slot's contents in a layout and an element type. Every conversion goes through float32.
  Operand in_form(SlotId slot, Layout layout, Element element = Element::kFloat32) {
    const TensorType stored = plan_.slots[slot].type;
    const TensorType wanted = typed(stored.shape, layout, element);
    const bool same_order = stored.layout == wanted.layout || layouts_coincide(wanted.shape);
    if (same_order && stored.element == element) return {wanted, slot};
    slot = with_element(slot, Element::kFloat32);
    if (!same_order) slot = converted(Step::Kind::kRelayout, slot, typed(wanted.shape, layout));
    return {wanted, with_element(slot, element)};
  }

  // The form in which the slot can be added to a tensor of that type, or compared with it.
  Operand as_floats_like(SlotId slot, const TensorType& type) {
    return in_form(slot, type.layout, type.holds_floats() ? type.element : Element::kFloat32);
  }

  Operand bottom_operand(std::size_t i) {
    const Layer& layer = *node().layer;
    const ValueId bottom = node().bottoms[i];
    if (values()[bottom].placement) return {typed(values()[bottom].shape, node().layout)};
    switch (layer.role(i)) {
      case Role::kData:
        return in_form(plan_.data[bottom], node().layout,
                       i < node().bfloat16_bottoms ? Element::kBfloat16 : layer.traits().element);
      case Role::kPositions:
        return in_form(plan_.data[bottom], node().layout);
      case Role::kLabels:
      case Role::kStatistics:
        return in_form(plan_.data[bottom], Layout::kNchw);
      default:
        return {{values()[bottom].shape}};
    }
  }

  // A value that others are placed in has its slot from the first of those on.
  Operand slot_for(ValueId id) {
    const Value& value = values()[id];
    const Slot::Home home = value.is_input ? Slot::Home::kInput : Slot::Home::kArena;
    if (plan_.data[id] == kNoSlot)
      plan_.data[id] = fresh(typed(value.shape, node().layout, value.element), home, id).slot;
    return as_stored(plan_.data[id]);
  }

  void forward() {
    const Layer& layer = *node().layer;
    Step step{Step::Kind::kForward, current_};
    for (std::size_t i = 0; i < node().bottoms.size(); ++i)
      step.bottoms.push_back(bottom_operand(i));
    for (const ValueId top : node().tops) {
      step.tops.push_back(slot_for(top));
      if (const std::optional<Placement>& placement = values()[top].placement)
        step.wholes.push_back(slot_for(placement->whole));
    }
    for (const TensorType& type : layer.saved(plan_.graph.shapes(node().bottoms))) {
      step.saved.push_back(fresh(type));
    }
    step.in_place = layer.traits().in_place;
    step.saves_in_place = layer.traits().saves_in_place;
    forward_steps_.push_back(plan_.steps.size());
    plan_.steps.push_back(std::move(step));

    for (const ValueId top : node().tops) {
      // Callers and the loss read float32.
      if (values()[top].kept || values()[top].loss_weight != 0)
        plan_.data[top] = with_element(plan_.data[top], Element::kFloat32);
      if (values()[top].loss_weight == 0) continue;
      plan_.steps.push_back({.kind = Step::Kind::kAddLoss,
                             .node = current_,
                             .bottoms = {as_stored(plan_.data[top])},
                             .constant = values()[top].loss_weight});
    }
  }

  // A later step of the current node, with its saved tensors and the shapes of the rest.
  Step follow_up(Step::Kind kind) const {
    const Step& forward = plan_.steps[forward_steps_[current_]];
    return {kind, current_, shapes_only(forward.bottoms), shapes_only(forward.tops), forward.saved};
  }

  void update_statistics() {
    if (updates_statistics(*node().layer))
      plan_.steps.push_back(follow_up(Step::Kind::kUpdateStatistics));
  }

  void add_gradient(ValueId value, SlotId term) {
    if (values()[value].kept) term = with_element(term, Element::kFloat32);
    SlotId& total = plan_.gradients[value];
    if (total == kNoSlot) {
      total = term;
      return;
    }
    const TensorType type = plan_.slots[plan_.data[value]].type;
    const Operand a = as_floats_like(total, type);
    const Operand b = as_floats_like(term, type);
    const Operand sum = fresh(a.type);
    plan_.steps.push_back({.kind = Step::Kind::kAdd,
                           .node = current_,
                           .bottoms = {a, b},
                           .tops = {sum},
                           .in_place = true});
    total = sum.slot;
  }

  // Adds what comes from outside the net's layers: the caller's output gradient, or the loss
  // weight.
  void complete_gradient(ValueId id) {
    const Value& value = values()[id];
    if (value.gradient_is_given)
      return add_gradient(id, fresh({value.shape}, Slot::Home::kOutputGradient, id).slot);
    if (value.loss_weight == 0 && plan_.gradients[id] != kNoSlot) return;
    const Operand constant = fresh(typed(value.shape, plan_.slots[plan_.data[id]].type.layout));
    plan_.steps.push_back({.kind = Step::Kind::kFill,
                           .node = current_,
                           .tops = {constant},
                           .constant = value.loss_weight});
    add_gradient(id, constant.slot);
  }

  // Gives the step the forward tensors that the layer says it reads. Others can be freed early.
  void add_reads(Step& step, const BackwardReads& reads) const {
    const Layer& layer = *node().layer;
    const Step& forward = plan_.steps[forward_steps_[current_]];
    for (std::size_t i = 0; i < forward.bottoms.size(); ++i) {
      const bool read = layer.role(i) != Role::kData
                            ? reads.labels
                            : reads.bottoms && !layer.has_identity_gradient(i);
      if (read) step.bottoms[i] = forward.bottoms[i];
    }
    if (reads.tops) step.tops = forward.tops;
  }

  SlotId passed_on(const Operand& gradient) {
    if (!plan_.graph.shows_everything) return gradient.slot;
    const Operand from = in_form(gradient.slot, gradient.type.layout);
    plan_.steps.push_back({Step::Kind::kCopy, current_, {from}, {fresh(from.type)}});
    return plan_.steps.back().tops[0].slot;
  }

  // The gradient that a top's producer takes: from before the producer's final ReLU, if it has one.
  Operand top_gradient(ValueId top) {
    Operand gradient = in_form(plan_.gradients[top], node().layout, values()[top].element);
    const auto relu = relus_to_undo_.find(top);
    if (relu == relus_to_undo_.end()) return gradient;
    plan_.steps.push_back({.kind = Step::Kind::kUndoRelu,
                           .node = current_,
                           .bottoms = {gradient, as_floats_like(plan_.data[top], gradient.type)},
                           .tops = {fresh(gradient.type)},
                           .constant = relu->second,
                           .in_place = true});
    return plan_.steps.back().tops[0];
  }

  // Has the step add the terms so far to the gradient of bottom i. If that completes the gradient,
  // and no caller looks at it, the step undoes the value's ReLU too.
  void add_tail(Step& step, std::size_t i) {
    const ValueId id = node().bottoms[i];
    const Value& value = values()[id];
    if (value.kept) return;
    if (plan_.gradients[id] != kNoSlot)
      step.addends[i] =
          as_floats_like(std::exchange(plan_.gradients[id], kNoSlot), step.bottoms[i].type);
    const auto relu = relus_to_undo_.find(id);
    if (relu == relus_to_undo_.end() || terms_to_come_[id] > 1 || value.loss_weight != 0) return;
    step.signs[i] = plan_.steps[forward_steps_[current_]].bottoms[i];
    step.slopes[i] = relu->second;
    relus_to_undo_.erase(relu);
  }

  void add_term(std::size_t bottom, SlotId term) {
    add_gradient(node().bottoms[bottom], term);
    --terms_to_come_[node().bottoms[bottom]];
  }

  void backward() {
    const auto has_gradient = [&](ValueId top) { return values()[top].has_gradient; };
    if (std::ranges::none_of(node().tops, has_gradient)) return;
    const Layer& layer = *node().layer;
    const BackwardReads reads = layer.backward_reads(node().learns);
    const std::span<const ValueId> tops = node().tops;
    const std::size_t read = min(reads.top_gradients, tops.size());
    for (std::size_t i = 0; i < tops.size(); ++i) {
      if (i < read || has_gradient(tops[i])) complete_gradient(tops[i]);
    }
    if (node().bottoms.empty() && node().params.empty()) return;

    Step step = follow_up(Step::Kind::kBackward);
    add_reads(step, reads);
    for (const ValueId top : tops.first(read)) step.top_gradients.push_back(top_gradient(top));
    std::vector<std::size_t> computed;
    for (std::size_t i = 0; i < node().bottoms.size(); ++i) {
      if (!node().propagates[i]) continue;
      if (layer.has_identity_gradient(i)) {
        add_term(i, passed_on(step.top_gradients[0]));
      } else {
        computed.push_back(i);
      }
    }
    if (computed.empty() && std::ranges::count(node().learns, true) == 0) return;

    step.bottom_gradients = step.addends = step.signs = shapes_only(step.bottoms);
    step.slopes.resize(step.bottoms.size());
    for (const std::size_t i : computed) {
      step.bottom_gradients[i] = fresh(step.bottoms[i].type);
      if (layer.traits().finishes_gradients) add_tail(step, i);
    }
    step.in_place = layer.traits().in_place;
    step.saves_in_place = layer.traits().saves_in_place;
    plan_.steps.push_back(step);
    for (const std::size_t i : computed) add_term(i, step.bottom_gradients[i].slot);
  }

  Plan plan_;
  int current_ = 0;
  std::vector<std::size_t> forward_steps_;  // each node's forward step
  std::map<std::tuple<SlotId, Layout, Element>, SlotId> converted_;
  std::map<ValueId, int> terms_to_come_;    // of each value's gradient
  std::map<ValueId, float> relus_to_undo_;  // their slopes
};

}  // namespace

Plan schedule(Graph graph) { return Scheduler(std::move(graph)).run(); }

}  // namespace caffe
