#pragma once

#include <algorithm>
#include <atomic>
#include <functional>

#include "backend/cpu/memory.hpp"

namespace caffe::cpu {

/// The threads and scratch memory of a CPU device. Tasks go to whichever thread is free, so a
/// result must not depend on the thread: partial sums belong to tasks, and are added in order.
class Workers {
 public:
  explicit Workers(int threads);

  int threads() const { return threads_; }
  /// The threads that are worth waking for work that takes as long as so many multiply-adds.
  Index threads_for(Index multiply_adds) const {
    return std::clamp<Index>(multiply_adds >> 16, 1, threads_);
  }
  Scratch& scratch() { return scratch_; }
  std::size_t scratch_bytes() const { return scratch_.capacity(); }

  /// Calls `task(i, thread)` for i in [0, count), with denormal numbers flushed to zero. Each
  /// thread starts on the same share of every loop, whose data the last loop has left in its cache.
  template <class Task>
  void for_each(Index count, const Task& task) const {
    run(count, std::cref(task));
  }

  /// Calls `task(begin, end)` on consecutive ranges of at most `grain`.
  template <class Task>
  void for_ranges(Index count, Index grain, const Task& task) const {
    for_each(divide_up(count, grain),
             [&](Index i, int /*thread*/) { task(i * grain, min(count, (i + 1) * grain)); });
  }

  /// The size, at most `limit`, of equal pieces of `count` that the threads can share evenly.
  Index even_grain(Index count, Index limit) const {
    return divide_up(count, round_up(divide_up(count, max<Index>(limit, 1)), threads_));
  }

  /// The number of partitions for `count` pieces, when each partition needs a large partial sum.
  Index partitions(Index count) const { return min<Index>(count, threads_); }

  /// Calls `task(partition, piece, whether it is the partition's first)` for each piece in [0,
  /// count), in order within a partition.
  template <class Task>
  void for_partitions(Index count, const Task& task) const {
    const Index parts = partitions(count);
    for_each(parts, [&](Index partition, int /*thread*/) {
      const Index first = partition * count / parts;
      for (Index i = first; i < (partition + 1) * count / parts; ++i)
        task(partition, i, i == first);
    });
  }

 private:
  // The tasks that one thread starts with, and that the others take over when they are done.
  struct alignas(kCacheLine) Share {
    std::atomic<Index> next;
    Index end;
  };

  void run(Index count, const std::function<void(Index, int)>& task) const;

  int threads_;
  mutable std::vector<Share> shares_;
  Scratch scratch_;
};

}  // namespace caffe::cpu
