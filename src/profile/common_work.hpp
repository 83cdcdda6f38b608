#pragma once

#include "profile/layer_groups.hpp"

namespace caffe {

/// A part of the step that only one side ran.
struct UnmatchedWork {
  bool is_backward() const { return part != kUpdate; }

  static constexpr const char* kUpdate = "the weight update";
  std::string part;  ///< that, or the backward pass of some or all layers
  bool is_old;
  double fraction;  ///< of that side's step
};

/// Removes from the runs the passes that only one side ran, so that like is compared with like.
std::vector<UnmatchedWork> keep_common_work(Runs& old_runs, Runs& new_runs,
                                            const LayerGroups& groups);

}  // namespace caffe
