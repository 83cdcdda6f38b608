#include "backend/cuda/transfers.hpp"

#include <algorithm>
#include <cstring>

namespace caffe::cuda {
namespace {

constexpr std::size_t kSlots = 8;

bool is_idle(const TransferRing::Slot& slot) {
  if (slot.claimed) return false;
  const cudaError_t status = cudaEventQuery(slot.consumed.get());
  if (status == cudaErrorNotReady) return false;
  check(status, "running the net");
  return true;
}

}  // namespace

std::list<TransferRing::Slot>::iterator TransferRing::acquire(std::size_t size) {
  const auto fits = [size](const Slot& slot) { return slot.capacity >= size && !slot.claimed; };
  auto slot = std::ranges::find_if(slots_, [&](const Slot& s) { return fits(s) && is_idle(s); });
  if (slot != slots_.end()) return slot;
  if (slots_.size() < kSlots || slots_.front().claimed) return slots_.emplace(slots_.end());
  check(cudaEventSynchronize(slots_.front().consumed.get()), "running the net");
  return slots_.begin();
}

TransferRing::Slot& TransferRing::fill(const void* bytes, std::size_t size) {
  const auto slot = acquire(size);
  slots_.splice(slots_.end(), slots_, slot);
  if (slot->capacity < size) {
    slot->capacity = 0;
    slot->host = allocate_pinned(size);
    if (with_device_memory_) slot->device = allocate_device(size);
    slot->capacity = size;
  }
  std::memcpy(slot->host.get(), bytes, size);
  slot->claimed = true;
  return *slot;
}

void TransferRing::await_copies(cudaStream_t stream) {
  for (const Slot& slot : slots_) {
    if (slot.claimed) check(cudaStreamWaitEvent(stream, slot.copied.get(), 0), "sending a batch");
  }
}

void TransferRing::release(cudaStream_t stream) {
  for (Slot& slot : slots_) {
    if (slot.claimed) check(cudaEventRecord(slot.consumed.get(), stream), "sending a batch");
    slot.claimed = false;
  }
}

}  // namespace caffe::cuda
