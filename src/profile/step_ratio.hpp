// How much longer a step takes in one set of runs than in another, on a machine that may be noisy.
// The method and its error rates are in docs/timing.md.
#pragma once

#include "profile/timings.hpp"

namespace caffe {

struct StepRatio {
  static constexpr double kWide = 1.15;

  double estimate, low, high;  ///< new / old, with its 95% confidence interval
  double old_ms, new_ms;       ///< as measured
  /// The part of new_ms / old_ms that is put down to the machine's own speed.
  double machine;
  bool by_other_layers = false;  ///< that speed was estimated from the unchanged layers

  bool changed() const { return low > 1 || high < 1; }
  /// The interval has room both for no change and for a large one.
  bool undecided() const { return !changed() && (high > kWide || low < 1 / kWide); }
};

/// The 10th percentile. Other processes only ever add time, so the fastest samples vary least.
double low_quantile(const Samples& milliseconds);

StepRatio estimate_ratio(const Runs& old_runs, const Runs& new_runs);

/// Finds a change in a few layers that noise hides in the total. The other layers serve as a
/// control, because they ran on the same machine at the same time. `layers` has the old and new
/// milliseconds of each.
StepRatio refine_by_layers(const StepRatio& whole,
                           const std::vector<std::pair<double, double>>& layers);

}  // namespace caffe
