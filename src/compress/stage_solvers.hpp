#pragma once

#include "solver/lengths.hpp"

namespace caffe {

/// The solvers of the compression recipe, each derived from the user's own.
class StageSolvers {
 public:
  struct Recipe {
    double sparsity, l1_decay;
    std::optional<double> sparse_rate;  ///< a multiple of `base_lr`
  };

  StageSolvers(const Lengths& lengths, Recipe recipe);

  /// The user's solver, with all its lengths in iterations.
  const Settings& base() const { return base_; }

  /// These stretch its schedule to that many steps.
  Settings plain(Index steps) const;
  Settings with_l1(Index steps) const;
  Settings sparse(Index steps) const;
  /// For quantization-aware training.
  Settings tuning(Index steps) const;

 private:
  bool is_adamw() const { return base_.text("type") == "AdamW"; }

  Settings base_;
  Recipe recipe_;
};

}  // namespace caffe
