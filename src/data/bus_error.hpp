#pragma once

#include <atomic>

namespace caffe {

/// Reading a mapped file beyond its end raises SIGBUS, as does a failing disk. While this exists,
/// the thread that made it reads zeros there instead, and `raised` is set.
class BusErrorGuard {
 public:
  explicit BusErrorGuard(std::atomic<bool>& raised);
  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard();
};

}  // namespace caffe
