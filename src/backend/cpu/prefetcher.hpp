#pragma once

#include "backend/cpu/memory.hpp"

namespace caffe::cpu {

/// Fetches what a thread's next task will use, a little at each step of this one. Kernels alternate
/// between passes over memory and arithmetic in cache; this keeps memory busy during the latter.
class Prefetcher {
 public:
  /// A tensor that the tasks go through at an even pace, reaching `lead` floats beyond their part.
  struct Stream {
    const float* first;
    Index floats, lead;
  };

  Prefetcher(const Stream& a, const Stream& b, Index task, Index tasks, Index steps)
      : cursors_{{a, task, tasks, steps}, {b, task, tasks, steps}} {}

  void step() {
    for (Cursor& cursor : cursors_) {
      const Index end = least(cursor.end, cursor.next + cursor.pace);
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
          end(least(s.floats, s.lead + s.floats * (task + 2) / tasks)),
          pace(round_up(divide_up(s.floats, tasks * greatest<Index>(steps, 1)), kCacheLineFloats)) {
    }

    const float* first;
    Index next, end, pace;
  };

  Cursor cursors_[2];
};

/// An image whose tasks reach so many rows beyond their own.
inline Prefetcher::Stream stream_of(const float* image, const ImageView& view,
                                    Index rows_beyond = 0) {
  return {image, view.count(), rows_beyond * view.columns * view.channels};
}

}  // namespace caffe::cpu
