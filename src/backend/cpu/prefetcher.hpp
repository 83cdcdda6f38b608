#pragma once

#include <array>

#include "backend/cpu/memory.hpp"

namespace caffe::cpu {

/// Prefetches what a thread's next task will use, a little at each step of the current task.
/// Kernels alternate between streaming through memory and computing in cache, and this keeps memory
/// busy while they compute.
class Prefetcher {
 public:
  /// A tensor that the tasks divide evenly. Each also reads `lead` floats beyond its own part.
  struct Stream {
    const float* first;
    Index floats, lead = 0;
  };

  /// `steps` is about how often `step` will be called.
  explicit Prefetcher(Index steps) : steps_(max<Index>(steps, 1)) {}

  /// Adds floats [begin, end) of a tensor, which may be null.
  void add(const float* tensor, Index begin, Index end) {
    if (tensor == nullptr || begin >= end) return;
    cursors_.at(count_++) = {tensor + begin, end - begin,
                             round_up(divide_up(end - begin, steps_), kCacheLineFloats)};
  }
  /// Adds the part of a stream that belongs to the task after `task`.
  void add(const Stream& s, Index task, Index tasks) {
    add(s.first, s.lead + s.floats * (task + 1) / tasks,
        min(s.floats, s.lead + s.floats * (task + 2) / tasks));
  }

  void step() {
    for (Cursor& cursor : std::span(cursors_).first(count_)) {
      const Index floats = min(cursor.left, cursor.pace);
      for (Index i = 0; i < floats; i += kCacheLineFloats)
        __builtin_prefetch(cursor.next + i, 0, 2);
      cursor.next += floats;
      cursor.left -= floats;
    }
  }

  /// Instead of `step`, for a caller whose loop can spread out the prefetches of up to `lines`
  /// cache lines. A burst of them stalls the core. It returns those, of one stream, and fetches the
  /// rest.
  std::span<const float> take(Index lines) {
    if (count_ == 0) return {};
    turn_ = turn_ + 1 < count_ ? turn_ + 1 : 0;
    Cursor& cursor = cursors_[turn_];
    const Index floats = min(cursor.left, cursor.pace * static_cast<Index>(count_));
    const auto surplus = max<Index>(0, floats - lines * kCacheLineFloats);
    const float* first = cursor.next;
    for (Index i = 0; i < surplus; i += kCacheLineFloats) __builtin_prefetch(first + i, 0, 2);
    cursor.next += floats;
    cursor.left -= floats;
    return {first + surplus, first + floats};
  }

 private:
  struct Cursor {
    const float* next;
    Index left, pace;
  };

  Index steps_;
  std::array<Cursor, 6> cursors_;
  std::size_t count_ = 0, turn_ = 0;
};

/// The stream for an image whose tasks each read `rows_beyond` rows beyond their own.
inline Prefetcher::Stream stream_of(const float* image, const ImageView& view,
                                    Index rows_beyond = 0) {
  return {image, view.count(), rows_beyond * view.columns * view.channels};
}

}  // namespace caffe::cpu
