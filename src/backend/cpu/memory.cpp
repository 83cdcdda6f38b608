#include "backend/cpu/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/host_limits.hpp"

namespace caffe::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;

}  // namespace

Buffer allocate_aligned(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if ((huge && bytes > free_host_memory()) ||
      posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes + kCacheLine) != 0) {
    fail("out of memory: ", format_bytes(bytes), " more are needed, and ",
         format_bytes(free_host_memory()), " are free; reduce batch_size or the image size");
  }
  if (huge) madvise(memory, bytes, MADV_HUGEPAGE);  // only a hint
  return {memory, std::free};
}

void* Scratch::take_bytes(std::size_t bytes) {
  const std::size_t start = used_;
  used_ += (bytes + kCacheLine - 1) / kCacheLine * kCacheLine;
  if (used_ <= capacity_) return static_cast<std::byte*>(block_.get()) + start;
  return kept_.emplace_back(allocate_aligned(bytes)).get();
}

void Scratch::clear() {
  kept_.clear();
  if (used_ > capacity_) {
    block_.reset();
    capacity_ = 0;
    const std::size_t needed = std::exchange(used_, 0);
    block_ = allocate_aligned(needed);
    capacity_ = needed;
  }
  used_ = 0;
}

}  // namespace caffe::cpu
