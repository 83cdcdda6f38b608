#pragma once

#include "solver/evaluation.hpp"

namespace caffe {

/// Callbacks that watch a training run without changing it.
class TrainingObserver {
 public:
  struct Run {
    const Executor& net;
    Index iteration, max_iteration, display;
  };

  virtual ~TrainingObserver() = default;

  virtual void started(const Run& /*run*/) {}
  /// A tracer for the step that is about to run, or null.
  virtual Tracer* tracer() { return nullptr; }
  virtual void stepped() {}
  /// Returning true makes the host synchronize with the GPU.
  virtual bool wants_loss(Index /*iteration*/) const { return false; }
  virtual void measured(Index /*iteration*/, double /*loss*/, double /*rate*/) {}
  virtual void tested(Index /*iteration*/, std::size_t /*net*/, const Scores& /*scores*/) {}
  /// `outcome` is a sentence.
  virtual void ended(const std::string& /*outcome*/) {}
};

}  // namespace caffe
