#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "data/sample.hpp"

namespace caffe {

/// A thread-safe cache of decoded samples. It never evicts: an epoch visits each sample once, so
/// replacing one by another would gain nothing.
class SampleCache {
 public:
  explicit SampleCache(std::size_t bytes) : free_bytes_(bytes) {}

  std::optional<StoredSample> find(Index i) const;
  /// Decodes and caches the sample, if that saves work and it fits. Returns an equivalent sample.
  StoredSample offer(Index i, const StoredSample& sample);

 private:
  mutable std::mutex mutex_;
  std::size_t free_bytes_;
  std::unordered_map<Index, StoredSample> samples_;
};

}  // namespace caffe
