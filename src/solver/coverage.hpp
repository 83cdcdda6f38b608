// How a test relates to its data set.
#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// 0 unless the node is a data layer that knows.
Index samples_of(const Node& node);

/// Logs how much of each data layer's samples that many batches cover. `setting` is what counts
/// them, and `whole_set` what asks for each sample once.
void log_coverage(const Executor& net, Index batches, std::string_view setting,
                  std::string_view whole_set, bool skips_repeats);

/// Suspects any layer whose list of images cannot stay in step with its data layer.
void check_image_lists(const Graph& graph, Problems* problems = nullptr);

}  // namespace caffe
