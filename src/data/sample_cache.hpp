#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "data/sample.hpp"

namespace caffe {

/// Decoded samples, for any number of threads. The first to come stay for good: an epoch visits
/// each sample once, so putting one out for another would gain nothing.
class SampleCache {
 public:
  explicit SampleCache(std::size_t bytes) : room_(bytes) {}

  std::optional<StoredSample> find(Index i) const;
  /// Decodes and keeps the sample, if that would save work and there is room. Returns its equal.
  StoredSample offer(Index i, const StoredSample& sample);

 private:
  mutable std::mutex mutex_;
  std::size_t room_;
  std::unordered_map<Index, StoredSample> samples_;
};

}  // namespace caffe
