#pragma once

#include <array>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "core/device.hpp"

namespace caffe::cpu {

/// The size in bytes of a cache line, and of the widest vector.
constexpr std::size_t kCacheLine = 64;

constexpr Index kCacheLineFloats = kCacheLine / sizeof(float);

/// Rounds `floats` up to an odd number of cache lines, so that rows with this stride spread over
/// all the sets of a cache.
constexpr Index conflict_free_stride(Index floats) {
  return (divide_up(floats, kCacheLineFloats) | 1) * kCacheLineFloats;
}

/// Whether so many floats are likely to be in some cache still, so that prefetching would not pay.
constexpr bool fits_in_cache(Index floats) { return floats <= Index{1} << 21; }

/// Aligned memory with kCacheLine spare bytes at its end. Kernels rely on that: they load whole
/// vectors at the end of any array, and mask only their stores.
Buffer allocate_aligned(std::size_t bytes);

/// Temporary arrays for one kernel call. It grows to the largest need, and then never allocates.
class Scratch {
 public:
  template <class T = float>
  T* take(Index count) {
    return static_cast<T*>(take_bytes(count * sizeof(T)));
  }

  /// An array of `entry(i)` for i in [0, count).
  template <class Entry>
  auto* tabulate(Index count, const Entry& entry) {
    auto* table = take<decltype(entry(count))>(count);
    for (Index i = 0; i < count; ++i) std::construct_at(table + i, entry(i));
    return table;
  }

  // These tables are written once and then kept. One that is written again for each call has to
  // travel to every other core's cache again, which takes longer than a small layer's work.

  /// `count` copies of a value.
  const float* repeated(float value, Index count);
  /// Up to three nested progressions: i * steps[0] + j * steps[1] + k * steps[2], with k innermost.
  const Index* offsets(const std::array<Index, 3>& counts, const std::array<Index, 3>& steps);

  /// Holds on to other memory until `clear`.
  void keep(Buffer buffer) { kept_.push_back(std::move(buffer)); }

  std::size_t capacity() const { return capacity_; }

  /// Invalidates every array that has been taken.
  void clear();

 private:
  void* take_bytes(std::size_t bytes);
  template <class T, class Fill>
  const T* kept_table(const std::array<Index, 7>& key, Index count, const Fill& fill);

  Buffer block_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  std::vector<Buffer> kept_;
  std::map<std::array<Index, 7>, Buffer> tables_;
  std::size_t table_bytes_ = 0;
};

/// Arrays of equal size, one for each thread or partition, aligned to avoid false sharing.
class Slabs {
 public:
  Slabs(Scratch& scratch, Index slabs, Index floats)
      : stride_(round_up(floats, kCacheLineFloats)), first_(scratch.take(slabs * stride_)) {}

  float* operator[](Index slab) const { return first_ + slab * stride_; }

  /// Sums floats [begin, end) of the first `slabs`, in order, into slab 0.
  void add_to_first(Index slabs, Index begin, Index end) const {
    for (Index slab = 1; slab < slabs; ++slab) {
      for (Index i = begin; i < end; ++i) first_[i] += first_[slab * stride_ + i];
    }
  }

 private:
  Index stride_;
  float* first_;
};

}  // namespace caffe::cpu
