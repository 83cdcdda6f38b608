#include "exec/arena.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace caffe {
namespace {

void set_poisoned([[maybe_unused]] const void* address, [[maybe_unused]] std::size_t bytes,
                  [[maybe_unused]] bool poisoned) {
#ifdef __SANITIZE_ADDRESS__
  if (address == nullptr) return;
  (poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(address, bytes);
#endif
}

}  // namespace

void Arena::reserve(std::size_t bytes) {
  if (bytes <= bytes_) return;
  memory_.reset();  // free first, so that both blocks are never held at once
  bytes_ = 0;
  memory_ = device_.allocate(bytes);
  bytes_ = bytes;
}

Arena::Fence::Fence(const Arena& arena) : arena_(arena) {
  if (kArenaRedZone > 0 && arena.device_.has_host_memory())
    set_poisoned(arena.memory_.get(), arena.bytes_, true);
}

Arena::Fence::~Fence() { set_poisoned(arena_.memory_.get(), arena_.bytes_, false); }

void Arena::Fence::let_through(std::span<const Tensor> tensors) {
  if (kArenaRedZone == 0) return;
  for (const Tensor& tensor : tensors) set_poisoned(tensor.address, tensor.bytes(), false);
}

}  // namespace caffe
