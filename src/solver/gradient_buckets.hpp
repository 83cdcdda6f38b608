#pragma once

#include <map>

#include "exec/executor.hpp"

namespace caffe {

/// All-reduces a net's gradients, overlapped with the backward pass. It moves the gradients into a
/// few contiguous buckets, and starts each bucket's all-reduce as soon as the bucket is complete.
class GradientBuckets {
 public:
  explicit GradientBuckets(Executor& net);

  /// Runs the net's backward pass, and waits for the all-reduces.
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
