#include "data/sample_cache.hpp"

namespace caffe {

std::optional<StoredSample> SampleCache::find(Index i) const {
  const std::scoped_lock lock(mutex_);
  const auto found = samples_.find(i);
  return found != samples_.end() ? std::optional(found->second) : std::nullopt;
}

StoredSample SampleCache::offer(Index i, const StoredSample& sample) {
  constexpr std::size_t kOverhead = 1024;
  if (sample.image.cost() == LazyImage::Cost::kCopy &&
      sample.label_map.cost() == LazyImage::Cost::kCopy)
    return sample;
  if (const std::scoped_lock lock(mutex_); free_bytes_ == 0) return sample;

  const Sample decoded = sample.read();
  const std::size_t bytes = decoded.image.total() * decoded.image.elemSize() +
                            decoded.label_map.total() * decoded.label_map.elemSize() + kOverhead;
  const std::scoped_lock lock(mutex_);
  if (bytes > free_bytes_) {
    free_bytes_ = 0;  // from now on, only crops are decoded
  } else if (samples_.emplace(i, decoded).second) {
    free_bytes_ -= bytes;
  }
  return decoded;
}

}  // namespace caffe
