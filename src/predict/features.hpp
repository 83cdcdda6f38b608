#pragma once

#include "core/progress.hpp"
#include "graph/context.hpp"

namespace caffe {

struct FeatureJob {
  std::vector<std::string> weights;
  std::vector<std::string> blobs, databases;  ///< in pairs
  Index batches;
  Progress progress;
};

/// Runs the net on its own data, and stores each sample of each blob as a record of floats.
void extract_features(const NetDescription& net, const NetContext& context, const FeatureJob& job);

}  // namespace caffe
