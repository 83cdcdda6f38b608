#include "backend/cpu/thread_pool.hpp"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>
#include <pthread.h>

#include <algorithm>
#include <map>

namespace caffe::cpu {
namespace {

// Each caller has its own arenas, by their size, so that nets on several threads run side by side.
thread_local std::map<int, tbb::task_arena> arenas;

// A forked child has none of its parent's threads, but would have the locks that they held. So they
// are stopped first, and start again on demand. If they are in use, the child does without threads.
thread_local bool stopped_for_fork = false;
bool is_abandoned = false;

void stop_threads() {
  if (is_abandoned) return;
  arenas.clear();
  tbb::task_scheduler_handle scheduler{tbb::attach()};
  stopped_for_fork = tbb::finalize(scheduler, std::nothrow);
}

}  // namespace

int usable_threads(int threads) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(stop_threads, nullptr, [] { is_abandoned |= !stopped_for_fork; });
  return is_abandoned ? 1 : std::min(threads, tbb::info::default_concurrency());
}

void run_on_threads(int threads, const std::function<void(int)>& work) {
  if (threads == 1 || is_abandoned) return work(0);
  arenas.try_emplace(threads, threads).first->second.execute([&] {
    tbb::parallel_for(
        0, threads, [&](int /*any*/) { work(tbb::this_task_arena::current_thread_index()); },
        tbb::simple_partitioner());
  });
}

}  // namespace caffe::cpu
