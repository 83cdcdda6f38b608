#include "backend/cpu/workers.hpp"

#include "backend/cpu/thread_pool.hpp"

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

Workers::Workers(int threads) : threads_(threads), shares_(usable_threads(threads)) {}

void Workers::run(Index count, const std::function<void(Index, int)>& task) const {
  if (count <= 1 || threads_ == 1) {
    [[maybe_unused]] const FlushDenormals flush;
    for (Index i = 0; i < count; ++i) task(i, 0);
    return;
  }
  const auto threads = static_cast<int>(shares_.size());
  for (int i = 0; i < threads; ++i) {
    shares_[i].next.store(count * i / threads, std::memory_order_relaxed);
    shares_[i].end = count * (i + 1) / threads;
  }
  const auto work = [&](int thread) {
    [[maybe_unused]] const FlushDenormals flush;
    for (int other = 0; other < threads; ++other) {
      Share& share = shares_[(thread + other) % threads];
      for (Index i = share.next++; i < share.end; i = share.next++) task(i, thread);
    }
  };
  run_on_threads(threads, std::cref(work));
}

}  // namespace caffe::cpu
