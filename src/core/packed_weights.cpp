#include "core/packed_weights.hpp"

#include <algorithm>

namespace caffe {
namespace {

// The best form depends on the image size, and a net may meet any number of sizes.
constexpr std::size_t kMaxForms = 3;

}  // namespace

PackedWeights::Form PackedWeights::find_or_pack(const Key& key, const std::function<Form()>& pack) {
  const std::lock_guard lock(mutex_);
  if (suspensions_ > 0) return nullptr;
  if (const auto found = std::ranges::find(forms_, key, &std::pair<Key, Form>::first);
      found != forms_.end()) {
    std::rotate(found, found + 1, forms_.end());
    return forms_.back().second;
  }
  if (forms_.size() == kMaxForms) forms_.erase(forms_.begin());
  return forms_.emplace_back(key, pack()).second;
}

void PackedWeights::clear() {
  const std::lock_guard lock(mutex_);
  forms_.clear();
}

void PackedWeights::suspend() {
  const std::lock_guard lock(mutex_);
  ++suspensions_;
  forms_.clear();
}

void PackedWeights::resume() {
  const std::lock_guard lock(mutex_);
  --suspensions_;
}

}  // namespace caffe
