#pragma once

#include <optional>
#include <string>
#include <vector>

namespace caffe {

enum class NetPhase { kTrain, kTest };

/// Selects among the nets that one prototxt describes through `include` and `exclude` rules.
struct NetVariant {
  NetPhase phase = NetPhase::kTest;
  std::optional<int> level;         ///< if unset, the file's level, or else 0
  std::vector<std::string> stages;  ///< in addition to the file's
};

}  // namespace caffe
