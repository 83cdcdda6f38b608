#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// The losses of the last few iterations. They stay on the device until they are asked for.
class LossWindow {
 public:
  LossWindow(Device& device, Index length);

  /// Takes the loss that the net has gathered over `passes` forward passes.
  void record(Executor& net, Index passes);
  void clear();

  bool is_empty() const { return recorded_ == 0; }
  double latest() const;
  /// It reads only the losses that have come since the last call.
  double mean();

 private:
  std::vector<double> download(Index first, Index count) const;

  Device& device_;
  OwnedTensor ring_;
  Index recorded_ = 0, summed_ = 0;
  // A binary tree of sums, whose second half mirrors the ring. Unlike a running total, it keeps no
  // rounding error from a huge loss that has left the window.
  std::vector<double> sums_;
};

}  // namespace caffe
