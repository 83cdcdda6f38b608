#include "backend/cpu/workers.hpp"

#include <omp.h>

#include <atomic>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace caffe::cpu {
namespace {

// Gradients of confident predictions underflow, and x86 computes with denormals 100 times slower.
class FlushDenormals {
#ifdef __SSE2__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | kFlushResultsAndInputs); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResultsAndInputs = 0x8040;
  unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace

void Workers::run(Index count, const std::function<void(Index, int)>& task) const {
  if (count <= 1 || threads_ == 1) {
    [[maybe_unused]] const FlushDenormals flush;
    for (Index i = 0; i < count; ++i) task(i, 0);
    return;
  }
  // Threads claim long runs of tasks first, which suits the hardware prefetchers, and short runs at
  // the end, so that they finish together. OpenMP's guided mode gives the first thread 1/n of all
  // tasks at once, and the others would wait if that thread ran slowly.
  std::atomic<Index> next = 0;
#pragma omp parallel num_threads(threads_) default(none) shared(count, task, next)
  {
    [[maybe_unused]] const FlushDenormals flush;
    const int thread = omp_get_thread_num();
    for (Index first = next; first < count; first = next) {
      const Index end = first + divide_up(count - first, 3 * Index{threads_});
      if (!next.compare_exchange_weak(first, end)) continue;
      for (Index i = first; i < end; ++i) task(i, thread);
    }
  }
}

}  // namespace caffe::cpu
