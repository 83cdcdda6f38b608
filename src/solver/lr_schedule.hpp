#pragma once

#include "solver/lengths.hpp"

namespace caffe {

/// The learning rate over time: `lr_policy` and its settings, NVCaffe's ramp-up and `min_lr`.
class LrSchedule {
 public:
  explicit LrSchedule(const Settings& solver);
  /// Reads the lengths again, once an epoch is known.
  void read_lengths(const Lengths& lengths);

  /// Call it for each iteration, in order: "multistep" counts the steps that it has passed.
  double rate(Index iteration);

  /// The solver state's `current_step`.
  Index step() const { return step_; }
  /// Puts it where the calls for all earlier iterations would have.
  void seek(Index iteration);

 private:
  enum class Policy { kFixed, kStep, kExp, kInv, kMultistep, kPoly, kSigmoid, kCosine };

  double policy_rate(Index iteration);

  Policy policy_;
  double base_, gamma_ = 1, power_ = 1;
  Index step_size_ = 1, max_iter_ = 0;
  std::vector<Index> step_values_;
  double min_, ramp_start_;
  Index ramp_length_ = 0;
  Index step_ = 0, stepped_at_ = -1;
};

}  // namespace caffe
