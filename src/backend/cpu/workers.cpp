#include "backend/cpu/workers.hpp"

#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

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

struct Workers::Pool {
  // The tasks of one thread that nobody has claimed yet.
  struct alignas(kCacheLine) Share {
    std::atomic<Index> next;
    Index end;
  };

  explicit Pool(int threads)
      : arena(min(threads, tbb::info::default_concurrency())), shares(arena.max_concurrency()) {}

  tbb::task_arena arena;
  std::vector<Share> shares;
};

Workers::Workers(int threads) : threads_(threads), pool_(std::make_unique<Pool>(threads)) {}
Workers::~Workers() = default;

void Workers::run(Index count, const std::function<void(Index, int)>& task) const {
  if (count <= 1 || threads_ == 1) {
    [[maybe_unused]] const FlushDenormals flush;
    for (Index i = 0; i < count; ++i) task(i, 0);
    return;
  }
  std::vector<Pool::Share>& shares = pool_->shares;
  const auto threads = static_cast<int>(shares.size());
  for (int i = 0; i < threads; ++i) {
    shares[i].next.store(count * i / threads, std::memory_order_relaxed);
    shares[i].end = count * (i + 1) / threads;
  }
  const auto work = [&](int /*any*/) {
    [[maybe_unused]] const FlushDenormals flush;
    const int thread = tbb::this_task_arena::current_thread_index();
    for (int other = 0; other < threads; ++other) {
      Pool::Share& share = shares[(thread + other) % threads];
      for (Index i = share.next++; i < share.end; i = share.next++) task(i, thread);
    }
  };
  pool_->arena.execute([&] { tbb::parallel_for(0, threads, work, tbb::simple_partitioner()); });
}

}  // namespace caffe::cpu
