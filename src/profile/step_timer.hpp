#pragma once

#include <set>

#include "exec/executor.hpp"

namespace caffe {

/// Times the parts of a step by the device's own clock, so that a GPU is never made to wait for
/// the host in mid-step.
class StepTimer final : public Tracer {
 public:
  /// With kNoLayer, it is the update, or else time between the layers.
  struct Interval {
    int layer;
    Activity activity;
    double milliseconds = 0;
  };

  /// The intervals also go to `spans`, if there is one.
  StepTimer(const Executor& net, SpanSink* spans) : net_(net), spans_(spans) {}

  void begin(int layer, Activity activity) override;
  void used_kernel(std::string_view name) override;
  void end() override;

  /// Waits for the device, and returns all the time since the step's first `begin`.
  std::vector<Interval> finish_step();

  const std::set<std::string>& kernels(int layer) { return kernels_[layer]; }

 private:
  std::string_view name_of(const Interval& interval) const;

  const Executor& net_;
  SpanSink* spans_;
  SpanSink::Clock::time_point start_;
  std::vector<Interval> intervals_;
  std::map<int, std::set<std::string>> kernels_;
};

}  // namespace caffe
