#pragma once

#include "solver/evaluation.hpp"
#include "solver/lengths.hpp"

namespace caffe {

/// Callbacks that watch a training run without changing it.
class TrainingObserver {
 public:
  struct Run {
    const Executor& net;
    Index iteration, max_iteration, display;
    const Lengths& lengths;
    const ClassNames& class_names;
  };

  virtual ~TrainingObserver() = default;

  virtual void started(const Run& /*run*/) {}
  /// A tracer for the step that is about to run, or null.
  virtual Tracer* tracer() { return nullptr; }
  virtual void stepped() {}
  /// Returning true makes the host synchronize with the GPU.
  virtual bool wants_loss(Index /*iteration*/) const { return false; }
  virtual void measured(Index /*iteration*/, double /*loss*/, double /*rate*/) {}
  /// For each of this rank's batches of the first test net. A test may have a thread of its own.
  virtual void ran_test_batch(const Test::Batch& /*batch*/) {}
  virtual void tested(Index /*iteration*/, std::size_t /*net*/, const Scores& /*scores*/) {}
  /// After the test that has set it, and at the start of a resumed run.
  virtual void has_best(const Checkpoint::Best& /*best*/) {}
  /// `outcome` is a sentence.
  virtual void ended(const std::string& /*outcome*/) {}
};

}  // namespace caffe
