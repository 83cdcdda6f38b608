#include "exec/bound_plan.hpp"

#include <algorithm>

#include "ops/box.hpp"
#include "ops/fill.hpp"
#include "ops/transfer.hpp"
#include "ops/update.hpp"

namespace caffe {

namespace {

void refresh_parametrizations(const Node& node, const Call& call) {
  for (std::size_t i = 0; i < node.params.size(); ++i) {
    if (node.parametrizations[i]) node.parametrizations[i]->refresh(call, *node.params[i]);
  }
}

Floats floats_or_null(const Tensor& tensor) { return tensor ? tensor.floats() : Floats(); }

bool is_same_tensor(const Tensor& a, const Tensor& b) {
  return a.address == b.address && a.shape == b.shape && a.layout == b.layout &&
         a.element == b.element;
}

// Versions only grow, so their sum changes with any of them.
std::optional<std::uint64_t> params_version(const Node& node) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < node.params.size(); ++i) {
    const std::optional<std::uint64_t> version = node.params[i]->version();
    if (!version || node.parametrizations[i]) return std::nullopt;
    sum += *version;
  }
  return sum;
}

}  // namespace

BoundPlan::BoundPlan(std::shared_ptr<const Plan> plan, NetMemory& memory, Device& device,
                     PassStatus* status)
    : plan_(std::move(plan)), device_(device), arena_(memory.arena()), status_(status) {
  for (const Slot& slot : plan_->slots)
    slots_.push_back({slot.type, memory.address_of(*plan_, slot)});
  has_backward_.resize(plan_->graph.nodes.size());
  for (const Step& step : plan_->steps) {
    steps_.push_back(bind(step, plan_->graph.nodes[step.node]));
    if (step.kind == Step::Kind::kBackward) has_backward_[step.node] = true;
  }
  for (const auto& [begin, shortcut] : plan_->shortcuts)
    shortcuts_.emplace(begin, bind(shortcut.step, shortcut.node));
}

BoundPlan::Bound BoundPlan::bind(const Step& step, const Node& node) const {
  const auto tensors = [&](const std::vector<Operand>& operands) {
    std::vector<Tensor> result;
    result.reserve(operands.size());
    for (const auto& [type, slot] : operands) {
      result.push_back({type, slot == kNoSlot ? nullptr : slots_[slot].address});
    }
    return result;
  };
  Bound bound{.node = &node,
              .bottoms = tensors(step.bottoms),
              .tops = tensors(step.tops),
              .saved = tensors(step.saved),
              .top_gradients = tensors(step.top_gradients),
              .bottom_gradients = tensors(step.bottom_gradients),
              .addends = tensors(step.addends),
              .signs = tensors(step.signs),
              .wholes = tensors(step.wholes)};
  for (std::size_t i = 0; i < step.slopes.size(); ++i) {
    bound.gradient_tails.push_back(
        {floats_or_null(bound.addends[i]), floats_or_null(bound.signs[i]), step.slopes[i]});
  }
  for (std::size_t i = 0; i < node.params.size(); ++i) {
    const Parameter& param = *node.params[i];
    const TensorType type{node.param_shapes[i]};
    const auto& derived = node.parametrizations[i];
    bound.params.push_back(
        {type, (derived ? derived->result(device_, type.shape) : param.values()).address});
    bound.param_gradients.push_back({type, node.learns[i] ? param.gradient.address : nullptr});
    // Weights in training change after each use, so keeping their packed forms only costs memory.
    PackedWeights* packed = derived ? derived->packed() : &param.packed();
    const bool lasts = !node.learns[i] || node.spec.phase == NetPhase::kTest;
    bound.packed_params.push_back(lasts && !device_.gpu() ? packed : nullptr);
  }
  return bound;
}

Call BoundPlan::call_for(const Step& step, const Bound& t, const PassSettings& settings) const {
  const Node& node = *t.node;
  const bool is_placed = !t.wholes.empty();
  const TilePlaces* tile = settings.tile;
  return {
      .device = device_,
      .bottoms = t.bottoms,
      .tops = t.tops,
      .params = t.params,
      .saved = t.saved,
      .top_gradients = t.top_gradients,
      .bottom_gradients = t.bottom_gradients,
      .param_gradients = t.param_gradients,
      .pass = settings.passes != nullptr ? settings.passes[node.index] : settings.pass,
      .batch_size = plan_->batch_size(),
      .fault = {&status_->fault, node.index, settings.pass},
      .ranks = settings.ranks,
      .is_replay = settings.is_replay,
      .has_backward = has_backward_[step.node],
      .packed_params = t.packed_params,
      .params_version = params_version(node),
      .whole = is_placed ? t.wholes[0] : Tensor(),
      .first_channel = is_placed ? plan_->graph.values[node.tops[0]].placement->first_channel : 0,
      .gradient_tails = t.gradient_tails,
      .tile = tile != nullptr && tile->contains(node.index) ? &tile->at(node.index) : nullptr};
}

std::size_t BoundPlan::forward_step(int layer) const {
  const auto is_it = [&](const Step& step) {
    return step.kind == Step::Kind::kForward && plan_->graph.nodes[step.node].index == layer;
  };
  return std::ranges::find_if(plan_->steps, is_it) - plan_->steps.begin();
}

bool BoundPlan::begins_like(const BoundPlan& other, int layer) const {
  const std::size_t end = forward_step(layer);
  if (end != other.forward_step(layer)) return false;
  for (std::size_t i = 0; i < end; ++i) {
    const Step& step = plan_->steps[i];
    const Step& theirs = other.plan_->steps[i];
    const Bound& a = steps_[i];
    const Bound& b = other.steps_[i];
    if (step.kind != theirs.kind || a.node->index != b.node->index ||
        a.node->fused != b.node->fused ||
        has_backward_[step.node] != other.has_backward_[theirs.node])
      return false;
    for (const auto tensors : {&Bound::bottoms, &Bound::tops, &Bound::saved, &Bound::wholes}) {
      if (!std::ranges::equal(a.*tensors, b.*tensors, is_same_tensor)) return false;
    }
  }
  return true;
}

void BoundPlan::measure(std::size_t step, const PassSettings& settings) const {
  const Node& node = plan_->graph.nodes[plan_->steps[step].node];
  auto* layer = node.layer->as<DynamicShape>();
  if (layer == nullptr) return;  // it is idle
  if (settings.tracer != nullptr) settings.tracer->begin(node.index, Activity::kForward);
  // A user's own layer may keep statistics in its parameters.
  for (const ParameterPointer& parameter : node.params) parameter->mark_changed();
  node.spec.location().with_context(
      [&] { layer->measure(call_for(plan_->steps[step], steps_[step], settings)); });
  if (settings.tracer != nullptr) settings.tracer->end();
}

void BoundPlan::execute(const Step& step, const Bound& t, const PassSettings& settings) const {
  const Node& node = *t.node;
  if (!step.calls_layer() && (t.tops.empty() ? t.bottoms : t.tops)[0].count() == 0) return;
  const Call call = call_for(step, t, settings);
  const Arena::Fence fence(arena_);
  for (const auto* operands : {&t.bottoms, &t.tops, &t.saved, &t.top_gradients, &t.bottom_gradients,
                               &t.addends, &t.signs, &t.wholes})
    Arena::Fence::let_through(*operands);
  switch (step.kind) {
    case Step::Kind::kForward:
      refresh_parametrizations(node, call);
      return node.layer->forward(call);
    case Step::Kind::kUpdateStatistics:
      for (const ParameterPointer& parameter : node.params) {
        if (parameter->kind == ParameterSpec::Kind::kStatistic) parameter->mark_changed();
      }
      return node.layer->as<KeepsStatistics>()->update_statistics(call);
    case Step::Kind::kBackward:
      return node.layer->backward(call);
    case Step::Kind::kRelayout:
      return device_.run(ops::copy_box(t.tops[0].shape, {t.bottoms[0]}, {t.tops[0]}));
    case Step::Kind::kCast:
      return ops::cast(device_, t.bottoms[0], t.tops[0]);
    case Step::Kind::kCopy:
      return device_.run(ops::WeightedSum{
          .count = t.tops[0].count(), .a = t.bottoms[0].floats(), .y = t.tops[0].floats()});
    case Step::Kind::kAdd:
      return device_.run(ops::WeightedSum{.count = t.tops[0].count(),
                                          .a = t.bottoms[0].floats(),
                                          .b = t.bottoms[1].floats(),
                                          .y = t.tops[0].floats()});
    case Step::Kind::kUndoRelu:
      return device_.run(ops::ReluBackward{.count = t.tops[0].count(),
                                           .sign = t.bottoms[1].floats(),
                                           .dy = t.bottoms[0].floats(),
                                           .slope = step.constant,
                                           .dx = t.tops[0].floats()});
    case Step::Kind::kFill:
      return device_.run(ops::FillConstant{
          .count = t.tops[0].count(), .value = step.constant, .y = t.tops[0].data()});
    case Step::Kind::kAddLoss:
      if (settings.is_replay) return;
      return device_.run(ops::AccumulateLoss{t.bottoms[0].count(), t.bottoms[0].data(),
                                             step.constant, &status_->loss, call.fault});
  }
}

void BoundPlan::run(std::size_t begin, std::size_t end, const PassSettings& settings) const {
  Tracer* tracer = settings.tracer;
  const auto run_step = [&](const Step& step, const Bound& bound, Activity activity) {
    if (tracer != nullptr) tracer->begin(bound.node->index, activity);
    bound.node->spec.location().with_context([&] { execute(step, bound, settings); });
    if (tracer != nullptr) tracer->end();
  };
  for (std::size_t i = begin; i < end;) {
    const auto shortcut = plan_->shortcuts.find(i);
    if (shortcut != plan_->shortcuts.end() && shortcut->second.end <= end) {
      run_step(shortcut->second.step, shortcuts_.at(i), Activity::kForward);
      i = shortcut->second.end;
    } else {
      run_step(plan_->steps[i], steps_[i],
               i < plan_->backward_begin ? Activity::kForward : Activity::kBackward);
      ++i;
    }
  }
}

}  // namespace caffe
