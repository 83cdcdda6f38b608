// The process's threads, which are oneTBB's. Unlike OpenMP's, they soon sleep when there is no
// work, and nobody waits for one that has not started, so a busy machine slows them only in
// proportion.
#pragma once

#include <functional>

namespace caffe::cpu {

/// Calls `work(thread)` on up to `threads` threads, the caller's included, and waits for them. The
/// calls must share the work among themselves: there may be only one, or several with one number.
void run_on_threads(int threads, const std::function<void(int)>& work);

/// How many of those threads can run at the same time.
int usable_threads(int threads);

}  // namespace caffe::cpu
