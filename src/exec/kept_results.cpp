#include "exec/kept_results.hpp"

#include <map>

#include "ops/transfer.hpp"

namespace caffe {
namespace {

// For each layer, the slots that its forward steps write.
std::map<int, std::vector<SlotId>> written_slots(const Plan& plan) {
  std::map<int, std::vector<SlotId>> slots;
  for (const Step& step : std::span(plan.steps).first(plan.statistics_begin)) {
    for (const auto* operands : {&step.tops, &step.saved}) {
      for (const Operand& operand : *operands)
        slots[plan.graph.nodes[step.node].index].push_back(operand.slot);
    }
  }
  return slots;
}

}  // namespace

KeptResults::KeptResults(Device& device, const BoundPlan& from, const Plan& to, LayerSpan running)
    : device_(device) {
  const auto can_keep = [&](SlotId before, SlotId after) {
    return to.slots[after].home == Slot::Home::kArena && from.slot(before).count() > 0 &&
           from.slot(before).shape == to.slots[after].type.shape;
  };
  const auto is_stored_alike = [&](SlotId before, SlotId after) {
    const TensorType& a = from.slot(before);
    const TensorType& b = to.slots[after].type;
    return a.shape == b.shape && a.layout == b.layout && a.element == b.element;
  };
  std::map<int, std::vector<SlotId>> earlier = written_slots(from.plan());
  for (const auto& [layer, slots] : written_slots(to)) {
    if (running.contains(layer)) continue;
    if (std::ranges::equal(earlier[layer], slots, is_stored_alike)) {
      // With what the layer has saved, so that a backward pass can still go through it.
      for (std::size_t i = 0; i < slots.size(); ++i) {
        if (!can_keep(earlier[layer][i], slots[i])) continue;
        const Tensor& tensor = from.slot(earlier[layer][i]);
        results_.push_back({slots[i], false, std::vector<float>(tensor.bytes() / 4 + 1)});
        device.download(tensor.address, results_.back().values.data(), tensor.bytes());
      }
      continue;
    }
    for (const ValueId top : to.unoptimized.nodes[layer].tops) {
      if (can_keep(from.plan().data[top], to.data[top]))
        results_.push_back(
            {to.data[top], true, read(device, from.slot(from.plan().data[top])).values});
    }
  }
}

void KeptResults::restore(const BoundPlan& to) const {
  for (const auto& [slot, is_nchw, values] : results_) {
    const Tensor& tensor = to.slot(slot);
    is_nchw ? ops::copy_from_host(device_, values.data(), tensor)
            : device_.upload(values.data(), tensor.address, tensor.bytes());
  }
}

}  // namespace caffe
