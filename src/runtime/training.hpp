#pragma once

#include "profile/timeline.hpp"
#include "runtime/runtime.hpp"
#include "solver/trainer.hpp"

namespace caffe {

/// A Trainer, with the runtimes and contexts that it needs.
class Training {
 public:
  Training(const Settings& solver, const SolverOptions& options, const Script& script = {});

  Trainer& trainer() { return trainer_; }

 private:
  Timeline timeline_{true};
  Runtime runtime_;
  std::unique_ptr<Runtime> test_runtime_;  // null unless tests have a device of their own
  NetContext context_, test_context_;
  Trainer trainer_;
};

}  // namespace caffe
