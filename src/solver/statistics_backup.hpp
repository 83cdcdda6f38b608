#pragma once

#include "exec/executor.hpp"
#include "graph/parameters.hpp"
#include "ops/update.hpp"

namespace caffe {

/// A copy of the running statistics from the start of an iteration. An iteration may fail or be
/// interrupted after some passes have changed them, and a snapshot must not hold that.
class StatisticsBackup {
 public:
  explicit StatisticsBackup(const Executor& net) : net_(net) {
    for (const ParameterPointer& parameter : distinct_parameters(net.graph())) {
      if (parameter->kind == ParameterSpec::Kind::kStatistic)
        copies_.emplace_back(parameter, OwnedTensor(net.device(), parameter->values().shape));
    }
    save();
  }

  /// Call it as each iteration ends.
  void save() const {
    for (const auto& [live, copy] : copies_)
      net_.device().run(ops::CopyUnlessFault{.count = copy.count(),
                                             .from = live->values().data(),
                                             .to = copy.data(),
                                             .fault = net_.fault()});
  }
  void restore() const {
    for (const auto& [live, copy] : copies_)
      net_.device().run(ops::CopyUnlessFault{.count = copy.count(),
                                             .from = copy.data(),
                                             .to = live->mutable_values().data(),
                                             .fault = net_.fault()});
  }

 private:
  const Executor& net_;
  std::vector<std::pair<ParameterPointer, OwnedTensor>> copies_;
};

}  // namespace caffe
