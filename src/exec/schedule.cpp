#include <algorithm>
#include <unordered_map>

#include "exec/plan.hpp"

namespace caffe {
namespace {

TensorType typed(const Shape& shape, Layout layout) {
  return {shape, shape.rank() == 4 ? layout : Layout::kNchw};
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
  }

  Plan run() && {
    const int count = static_cast<int>(plan_.graph.nodes.size());
    for (current_ = 0; current_ < count; ++current_) forward();
    plan_.state_begin = plan_.steps.size();
    for (current_ = 0; current_ < count; ++current_) update_state();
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

  // The slot's contents in a layout, converted at most once.
  Operand in_layout(SlotId slot, Layout layout) {
    const TensorType wanted = typed(plan_.slots[slot].type.shape, layout);
    if (plan_.slots[slot].type.layout == wanted.layout || layouts_coincide(wanted.shape)) {
      return {wanted, slot};
    }
    if (!converted_.contains(slot)) {
      const Operand copy = fresh(wanted);
      plan_.steps.push_back({Step::Kind::kRelayout, current_, {as_stored(slot)}, {copy}});
      converted_[slot] = copy.slot;
    }
    return {wanted, converted_[slot]};
  }

  void forward() {
    const Layer& layer = *node().layer;
    Step step{Step::Kind::kForward, current_};
    for (std::size_t i = 0; i < node().bottoms.size(); ++i) {
      const ValueId bottom = node().bottoms[i];
      const Layout layout = layer.role(i) == Role::kLabels ? Layout::kNchw : node().layout;
      step.bottoms.push_back(layer.role(i) == Role::kShapeOnly
                                 ? Operand{{values()[bottom].shape}}
                                 : in_layout(plan_.data[bottom], layout));
    }
    for (const ValueId top : node().tops) {
      const Slot::Home home = values()[top].is_input ? Slot::Home::kInput : Slot::Home::kArena;
      step.tops.push_back(fresh(typed(values()[top].shape, node().layout), home, top));
      plan_.data[top] = step.tops.back().slot;
    }
    for (const TensorType& type : layer.saved(plan_.graph.shapes(node().bottoms))) {
      step.saved.push_back(fresh(type));
    }
    if (layer.traits().in_place) {
      step.result = step.tops[0].slot;
      step.expendable = {step.bottoms[0].slot};
    }
    forward_steps_.push_back(plan_.steps.size());
    plan_.steps.push_back(std::move(step));

    for (const ValueId top : node().tops) {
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

  void update_state() {
    if (node().layer->has_state()) plan_.steps.push_back(follow_up(Step::Kind::kUpdateState));
  }

  void add_gradient(ValueId value, SlotId term) {
    SlotId& total = plan_.gradients[value];
    if (total == kNoSlot) {
      total = term;
      return;
    }
    const Layout layout = plan_.slots[plan_.data[value]].type.layout;
    const Operand a = in_layout(total, layout);
    const Operand b = in_layout(term, layout);
    const Operand sum = fresh(a.type);
    plan_.steps.push_back({.kind = Step::Kind::kAdd,
                           .node = current_,
                           .bottoms = {a, b},
                           .tops = {sum},
                           .result = sum.slot,
                           .expendable = {a.slot, b.slot}});
    total = sum.slot;
  }

  // Adds what comes from outside the net's layers: the caller's seed, or the loss weight.
  void complete_gradient(ValueId id) {
    const Value& value = values()[id];
    if (value.gradient_is_given)
      add_gradient(id, fresh({value.shape}, Slot::Home::kOutputGradient, id).slot);
    if (value.loss_weight == 0 && plan_.gradients[id] != kNoSlot) return;
    const Operand constant = fresh(plan_.slots[plan_.data[id]].type);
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
    if (!plan_.graph.has_editable_gradients) return gradient.slot;
    plan_.steps.push_back({Step::Kind::kCopy, current_, {gradient}, {fresh(gradient.type)}});
    return plan_.steps.back().tops[0].slot;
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
    for (const ValueId top : tops.first(read)) {
      step.top_gradients.push_back(in_layout(plan_.gradients[top], node().layout));
    }
    bool has_work = std::ranges::find(node().learns, true) != node().learns.end();
    step.bottom_gradients = shapes_only(step.bottoms);
    for (std::size_t i = 0; i < node().bottoms.size(); ++i) {
      if (!node().propagates[i] || layer.has_identity_gradient(i)) continue;
      step.bottom_gradients[i] = fresh(step.bottoms[i].type);
      has_work = true;
    }
    if (layer.traits().in_place) {
      step.result = step.bottom_gradients[0].slot;
      step.expendable = {step.top_gradients[0].slot};
    }
    if (has_work) plan_.steps.push_back(step);

    for (std::size_t i = 0; i < node().bottoms.size(); ++i) {
      if (!node().propagates[i]) continue;
      add_gradient(node().bottoms[i], layer.has_identity_gradient(i)
                                          ? passed_on(step.top_gradients[0])
                                          : step.bottom_gradients[i].slot);
    }
  }

  Plan plan_;
  int current_ = 0;
  std::vector<std::size_t> forward_steps_;        // for each node
  std::unordered_map<SlotId, SlotId> converted_;  // to the other layout
};

}  // namespace

Plan schedule(Graph graph) { return Scheduler(std::move(graph)).run(); }

}  // namespace caffe
