#include "core/packed_weights.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>

namespace caffe {
namespace {

// The best form depends on the image size, and a net may meet any number of sizes.
constexpr std::size_t kMaxForms = 3;

// One lock serves all weights, so that a fork can wait until no other thread holds it.
std::unique_lock<std::mutex> lock_forms() {
  static std::mutex mutex;
  const auto unlock = [] { mutex.unlock(); };
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, unlock, unlock);
  return std::unique_lock(mutex);
}

}  // namespace

PackedWeights::Form PackedWeights::find(const Key& key) {
  const auto found = std::ranges::find(forms_, key, &std::pair<Key, Form>::first);
  if (found == forms_.end()) return nullptr;
  std::rotate(found, found + 1, forms_.end());
  return forms_.back().second;
}

PackedWeights::Form PackedWeights::find_or_pack(const Key& key, const std::function<Form()>& pack) {
  std::unique_lock lock = lock_forms();
  if (suspensions_ > 0) return nullptr;
  if (Form kept = find(key)) return kept;
  const Index changes = changes_;
  lock.unlock();
  Form form = pack();
  lock.lock();
  if (changes != changes_) return form;
  if (Form kept = find(key)) return kept;  // another thread was faster
  if (forms_.size() == kMaxForms) forms_.erase(forms_.begin());
  forms_.emplace_back(key, form);
  return form;
}

void PackedWeights::drop_forms(int suspensions) {
  const std::unique_lock lock = lock_forms();
  suspensions_ += suspensions;
  ++changes_;
  forms_.clear();
}

}  // namespace caffe
