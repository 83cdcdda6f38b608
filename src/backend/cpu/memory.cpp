#include "backend/cpu/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/host_limits.hpp"

namespace caffe::cpu {
namespace {

constexpr std::size_t kHugePage = std::size_t{2} << 20;
constexpr std::size_t kMaxTableBytes = std::size_t{8} << 20;  // for when input sizes vary

}  // namespace

Buffer allocate_aligned(std::size_t bytes) {
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if ((huge && bytes > free_host_memory()) ||
      posix_memalign(&memory, huge ? kHugePage : kCacheLine, bytes + kCacheLine) != 0) {
    fail("out of memory: ", format_bytes(bytes), " more are needed, and ",
         format_bytes(free_host_memory()), " are free; reduce batch_size or the image size",
         memory_limit_advice());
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

template <class T, class Fill>
const T* Scratch::kept_table(const std::array<Index, 7>& key, Index count, const Fill& fill) {
  if (const auto found = tables_.find(key); found != tables_.end())
    return static_cast<T*>(found->second.get());
  const Buffer table = allocate_aligned(count * sizeof(T));
  fill(static_cast<T*>(table.get()));
  table_bytes_ += count * sizeof(T) + kCacheLine;
  return static_cast<T*>((tables_[key] = table).get());
}

const float* Scratch::repeated(float value, Index count) {
  const auto rounded = static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(count)));
  return kept_table<float>({0, std::bit_cast<std::int32_t>(value), rounded}, rounded,
                           [&](float* table) { std::fill_n(table, rounded, value); });
}

const Index* Scratch::offsets(const std::array<Index, 3>& counts,
                              const std::array<Index, 3>& steps) {
  return kept_table<Index>({1, counts[0], counts[1], counts[2], steps[0], steps[1], steps[2]},
                           counts[0] * counts[1] * counts[2], [&](Index* next) {
                             for (Index i = 0; i < counts[0]; ++i) {
                               for (Index j = 0; j < counts[1]; ++j) {
                                 for (Index k = 0; k < counts[2]; ++k)
                                   *next++ = i * steps[0] + j * steps[1] + k * steps[2];
                               }
                             }
                           });
}

void Scratch::clear() {
  if (table_bytes_ > kMaxTableBytes) {
    tables_.clear();
    table_bytes_ = 0;
  }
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
