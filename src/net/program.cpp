#include "net/program.hpp"

#include "ops/box.hpp"
#include "ops/fill.hpp"
#include "ops/update.hpp"

namespace caffe {

Program::Program(std::shared_ptr<const Plan> plan, const Locator& locate, Device& device,
                 PassStatus* status)
    : plan_(std::move(plan)), device_(device), status_(status) {
  for (const Slot& slot : plan_->slots) slots_.push_back({slot.type, locate(slot)});
  for (const Step& step : plan_->steps) steps_.push_back(bind(step));
}

Program::Bound Program::bind(const Step& step) const {
  const auto tensors = [&](const std::vector<Operand>& operands) {
    std::vector<Tensor> result;
    result.reserve(operands.size());
    for (const auto& [type, slot] : operands) {
      result.push_back({type, slot == kNoSlot ? nullptr : slots_[slot].address});
    }
    return result;
  };
  Bound bound{.bottoms = tensors(step.bottoms),
              .tops = tensors(step.tops),
              .saved = tensors(step.saved),
              .top_gradients = tensors(step.top_gradients),
              .bottom_gradients = tensors(step.bottom_gradients)};
  const Node& node = plan_->graph.nodes[step.node];
  for (std::size_t i = 0; i < node.params.size(); ++i) {
    const Parameter& param = *node.params[i];
    const TensorType type{node.param_shapes[i]};
    bound.params.push_back({type, param.values.address});
    bound.param_gradients.push_back({type, node.learns[i] ? param.gradient.address : nullptr});
  }
  return bound;
}

Call Program::call_for(const Node& node, const Bound& t, Index pass) const {
  return {device_,
          t.bottoms,
          t.tops,
          t.params,
          t.saved,
          t.top_gradients,
          t.bottom_gradients,
          t.param_gradients,
          pass,
          {&status_->fault, node.index, pass}};
}

void Program::rehearse_until(int layer, Index pass) const {
  for (std::size_t i = 0; i < plan_->state_begin; ++i) {
    const Step& step = plan_->steps[i];
    const Node& node = plan_->graph.nodes[step.node];
    const bool forward = step.kind == Step::Kind::kForward;
    if (forward && node.index == layer)
      return node.spec.place().blame([&] { node.layer->measure(call_for(node, steps_[i], pass)); });
    const bool gathers = step.kind == Step::Kind::kAddLoss ||
                         (forward && node.layer->traits().summary == Summary::kLatest);
    if (!gathers) run(i, i + 1, pass, nullptr);
  }
}

void Program::execute(const Step& step, const Bound& t, Index pass) const {
  const Node& node = plan_->graph.nodes[step.node];
  const Call call = call_for(node, t, pass);
  switch (step.kind) {
    case Step::Kind::kForward:
      return node.layer->forward(call);
    case Step::Kind::kUpdateState:
      return node.layer->update_state(call);
    case Step::Kind::kBackward:
      return node.layer->backward(call);
    case Step::Kind::kRelayout:
      return device_.run(ops::copy_box(t.tops[0].shape, {t.bottoms[0]}, {t.tops[0]}));
    case Step::Kind::kAdd:
      return device_.run(ops::WeightedSum{
          {t.tops[0].count()}, 1, t.bottoms[0].data(), 1, t.bottoms[1].data(), t.tops[0].data()});
    case Step::Kind::kFill:
      return device_.run(ops::FillConstant{{t.tops[0].count()}, step.constant, t.tops[0].data()});
    case Step::Kind::kAddLoss:
      return device_.run(ops::AccumulateLoss{t.bottoms[0].count(), t.bottoms[0].data(),
                                             step.constant, &status_->loss, call.fault});
  }
}

void Program::run(std::size_t begin, std::size_t end, Index pass, Tracer* tracer) const {
  for (std::size_t i = begin; i < end; ++i) {
    const Step& step = plan_->steps[i];
    const Node& node = plan_->graph.nodes[step.node];
    const Activity activity = i < plan_->backward_begin ? Activity::kForward : Activity::kBackward;
    if (tracer != nullptr) tracer->begin(node.index, activity);
    node.spec.place().blame([&] { execute(step, steps_[i], pass); });
    if (tracer != nullptr) tracer->end();
  }
}

}  // namespace caffe
