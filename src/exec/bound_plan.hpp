#pragma once

#include "core/tracer.hpp"
#include "exec/net_memory.hpp"

namespace caffe {

/// What a pass leaves on the device for the host to collect.
struct PassStatus {
  double loss = 0;
  Fault fault;
  double packed[2] = {};  ///< a buffer for the all-reduce of the loss and the fault flag
};

/// By layer, for those whose bottom 0 and top 0 grow with the image.
using TilePlaces = std::map<int, TilePlace>;

struct PassSettings {
  Index pass;
  Tracer* tracer = nullptr;
  Collective* ranks = nullptr;
  bool is_replay = false;  ///< the steps are being run again, so losses and scores are not counted
  const TilePlaces* tile = nullptr;
  const Index* passes = nullptr;  ///< if set, each layer has its own `pass`
};

/// A plan with addresses: every tensor of every step, ready to run.
class BoundPlan {
 public:
  BoundPlan(std::shared_ptr<const Plan> plan, NetMemory& memory, Device& device,
            PassStatus* status);

  const Plan& plan() const { return *plan_; }
  const Tensor& slot(SlotId id) const { return slots_[id]; }

  /// Runs steps [begin, end).
  void run(std::size_t begin, std::size_t end, const PassSettings& settings) const;

  /// The forward step of a layer with dynamic shapes. Its bottoms are ready there.
  std::size_t forward_step(int layer) const;
  /// Whether the steps before that one leave memory just as they do in `other`, so that a pass can
  /// start in one plan and go on in the other.
  bool begins_like(const BoundPlan& other, int layer) const;
  /// Calls DynamicShape::measure on the layer of that step.
  void measure(std::size_t step, const PassSettings& settings) const;

 private:
  struct Bound {
    const Node* node;
    std::vector<Tensor> bottoms, tops, params, saved;
    std::vector<Tensor> top_gradients, bottom_gradients, param_gradients;
    std::vector<Tensor> addends, signs, wholes;
    std::vector<ops::GradientTail> gradient_tails;
    std::vector<PackedWeights*> packed_params;
  };

  Bound bind(const Step& step, const Node& node) const;
  Call call_for(const Step& step, const Bound& tensors, const PassSettings& settings) const;

  void execute(const Step& step, const Bound& tensors, const PassSettings& settings) const;

  std::shared_ptr<const Plan> plan_;
  Device& device_;
  const Arena& arena_;
  PassStatus* status_;
  std::vector<Tensor> slots_;
  std::vector<Bound> steps_;
  std::map<std::size_t, Bound> shortcuts_;
  std::vector<bool> has_backward_;  // for each node
};

}  // namespace caffe
