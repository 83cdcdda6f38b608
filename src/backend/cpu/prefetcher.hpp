#pragma once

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
    Index floats, lead;
  };

  Prefetcher(const Stream& a, const Stream& b, Index task, Index tasks, Index steps)
      : cursors_{{a, task, tasks, steps}, {b, task, tasks, steps}} {}

  void step() {
    for (Cursor& cursor : cursors_) {
      const Index end = min(cursor.end, cursor.next + cursor.pace);
      for (Index i = cursor.next; i < end; i += kCacheLineFloats)
        __builtin_prefetch(cursor.first + i, 0, 2);
      cursor.next = end;
    }
  }

 private:
  struct Cursor {
    Cursor(const Stream& s, Index task, Index tasks, Index steps)
        : first(s.first),
          next(s.lead + s.floats * (task + 1) / tasks),
          end(min(s.floats, s.lead + s.floats * (task + 2) / tasks)),
          pace(round_up(divide_up(s.floats, tasks * max<Index>(steps, 1)), kCacheLineFloats)) {}

    const float* first;
    Index next, end, pace;
  };

  Cursor cursors_[2];
};

/// The stream for an image whose tasks each read `rows_beyond` rows beyond their own.
inline Prefetcher::Stream stream_of(const float* image, const ImageView& view,
                                    Index rows_beyond = 0) {
  return {image, view.count(), rows_beyond * view.columns * view.channels};
}

}  // namespace caffe::cpu
