#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// The losses of the last few iterations. They stay on the device until they are asked for.
class LossWindow {
 public:
  LossWindow(Device& device, Index length);

  /// Takes the loss that the net has gathered over `passes` forward passes.
  void record(Executor& net, Index passes);
  void clear() { recorded_ = 0; }

  double latest() const;
  double mean() const;

 private:
  std::vector<double> download(Index first, Index count) const;

  Device& device_;
  OwnedTensor ring_;
  Index recorded_ = 0;
};

}  // namespace caffe
