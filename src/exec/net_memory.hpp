#pragma once

#include <map>

#include "exec/arena.hpp"
#include "exec/plan.hpp"

namespace caffe {

/// The memory behind a plan's slots: the arena, and the tensors that the caller writes. Those last
/// from one plan to the next.
class NetMemory {
 public:
  /// With a `partner` on the same device, it uses that one's arena.
  NetMemory(Device& device, const NetMemory* partner)
      : device_(device),
        arena_(partner != nullptr ? partner->arena_ : std::make_shared<Arena>(device)) {}

  Arena& arena() const { return *arena_; }
  const std::map<ValueId, OwnedTensor>& inputs() const { return inputs_; }
  const Tensor& output_gradient(ValueId output) const { return output_gradients_.at(output); }

  /// Returns whether the input has moved.
  bool resize_input(ValueId input, const Shape& shape) { return resize(inputs_[input], shape); }

  /// The arena must be large enough for the plan.
  void* address_of(const Plan& plan, const Slot& slot) {
    if (slot.home == Slot::Home::kArena) return arena_->at(slot.offset);
    const bool is_input = slot.home == Slot::Home::kInput;
    OwnedTensor& tensor = (is_input ? inputs_ : output_gradients_)[slot.value];
    const float weight = is_input ? 0 : plan.graph.values[slot.value].loss_weight;
    if (resize(tensor, slot.type.shape) && weight != 0)
      write(device_, std::vector(tensor.count(), weight), tensor);
    return tensor.address;
  }

 private:
  bool resize(OwnedTensor& tensor, const Shape& shape) {
    if (tensor && tensor.shape == shape) return false;
    tensor = OwnedTensor(device_, shape);
    return true;
  }

  Device& device_;
  std::shared_ptr<Arena> arena_;
  std::map<ValueId, OwnedTensor> inputs_, output_gradients_;
};

}  // namespace caffe
