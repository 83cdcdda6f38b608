#pragma once

#include <map>

#include "exec/executor.hpp"

namespace caffe {

/// Sums a net's gradients over the ranks, those of the later layers while the backward pass is
/// still at the earlier ones. It moves them into a few blocks of memory, each of which is one
/// message.
class GradientBuckets {
 public:
  explicit GradientBuckets(Executor& net);

  /// The net's backward pass, with the sums.
  void backward();

  std::size_t count() const { return buckets_.size(); }
  std::size_t bytes() const;

 private:
  void add_bucket(const std::vector<Parameter*>& members);

  Executor& net_;
  std::vector<OwnedTensor> buckets_;  // in the order in which they are finished
  std::map<const Parameter*, std::size_t> bucket_of_;
};

}  // namespace caffe
