#pragma once

#include "exec/bound_plan.hpp"

namespace caffe {

/// Takes the results of the layers that a pass will not run from one plan's storage to the next
/// one's, as far as their shapes stay the same.
class KeptResults {
 public:
  /// Copies them to the host, since binding the next plan may free the arena.
  KeptResults(Device& device, const BoundPlan& from, const Plan& to, LayerSpan running);

  void restore(const BoundPlan& to) const;

 private:
  struct Result {
    SlotId slot;   // in the next plan
    bool is_nchw;  // or else it is as it was stored
    std::vector<float> values;
  };

  Device& device_;
  std::vector<Result> results_;
};

}  // namespace caffe
