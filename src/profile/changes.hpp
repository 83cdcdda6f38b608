// What differs between two runs, apart from their times.
#pragma once

#include <set>

#include "profile/layer_groups.hpp"
#include "report/document.hpp"

namespace caffe {

/// Those that the net's file has, so without Split layers and the other parts of a step.
std::set<std::string> layer_names(const Timings& run);

struct Changes {
  /// Settings, then layers that were added or removed, then work, then shapes.
  Table of_layers{{"layer", "what", "old", "new"}};
  /// The input, the work of a whole step, the options and the environment.
  Table of_run{{"", "old", "new"}};
  /// Why the two times are not of the same work, such as "the inputs differ". It may be empty.
  std::string caveat;
};

/// A layer's work includes that of its backward pass, so it is compared only with `same_passes`.
Changes find_changes(const Timings& before, const Timings& after, const LayerGroups& groups,
                     bool same_passes);

}  // namespace caffe
