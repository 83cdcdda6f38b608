#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// Takes part in training, by changing weights between the updates. What it does must follow from
/// the iteration and the weights alone, so that a resumed run continues exactly.
class UpdateHook {
 public:
  virtual ~UpdateHook() = default;

  /// The net has its weights, and `iteration` is the next to run.
  virtual void start(const Executor& net, Index iteration, Index max_iter) = 0;
  /// Whether it has work after that iteration's update. The host then waits for a GPU.
  virtual bool is_due(Index iteration) const = 0;
  virtual void after_update(Index iteration) = 0;
  /// The last iteration is done.
  virtual void finish() = 0;
};

}  // namespace caffe
