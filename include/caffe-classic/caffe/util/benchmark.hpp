#pragma once

#include <chrono>

namespace caffe {

/// A stopwatch. A forward pass has ended when it returns, so it times a GPU too.
class Timer {
 public:
  void Start() {
    if (!running_) start_ = Clock::now();
    running_ = true;
  }
  void Stop() {
    if (running_) end_ = Clock::now();
    running_ = false;
  }

  /// Reading the time stops the watch.
  float Seconds() {
    Stop();
    return std::chrono::duration<float>(end_ - start_).count();
  }
  float MilliSeconds() { return Seconds() * 1e3F; }
  float MicroSeconds() { return Seconds() * 1e6F; }

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start_, end_;
  bool running_ = false;
};

class CPUTimer : public Timer {};

}  // namespace caffe
