#pragma once

#include "core/tracer.hpp"
#include "net/plan.hpp"

namespace caffe {

/// What a pass leaves on the device for the host to collect.
struct PassStatus {
  double loss = 0;
  Fault fault;
};

/// A plan with addresses: every tensor of every step, ready to run.
class Program {
 public:
  /// Gives the address of a slot.
  using Locator = std::function<void*(const Slot&)>;

  Program(std::shared_ptr<const Plan> plan, const Locator& locate, Device& device,
          PassStatus* status);

  const Plan& plan() const { return *plan_; }
  const Tensor& slot(SlotId id) const { return slots_[id]; }

  /// Runs steps [begin, end).
  void run(std::size_t begin, std::size_t end, Index pass, Tracer* tracer) const;

  /// Runs the forward pass up to a layer, without counting any loss or score, and has that layer
  /// measure its bottoms.
  void rehearse_until(int layer, Index pass) const;

 private:
  struct Bound {
    std::vector<Tensor> bottoms, tops, params, saved;
    std::vector<Tensor> top_gradients, bottom_gradients, param_gradients;
  };

  Bound bind(const Step& step) const;
  Call call_for(const Node& node, const Bound& tensors, Index pass) const;
  void execute(const Step& step, const Bound& tensors, Index pass) const;

  std::shared_ptr<const Plan> plan_;
  Device& device_;
  PassStatus* status_;
  std::vector<Tensor> slots_;
  std::vector<Bound> steps_;
};

}  // namespace caffe
