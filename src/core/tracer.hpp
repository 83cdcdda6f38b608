#pragma once

#include <chrono>
#include <string_view>

namespace caffe {

enum class Activity { kForward, kBackward, kDataWait, kUpdate };

/// Watches a net run. Work for several fused layers is announced under the first of them.
class Tracer {
 public:
  static constexpr int kNoLayer = -1;

  virtual ~Tracer() = default;
  virtual void begin(int layer, Activity activity) = 0;
  /// Reports that a tuned kernel or a library is running the current work.
  virtual void used_kernel(std::string_view name) = 0;
  virtual void end() = 0;
};

/// Receives timed spans from any thread. Each track belongs to one thread, or to one kind of work.
class SpanSink {
 public:
  using Clock = std::chrono::steady_clock;

  virtual ~SpanSink() = default;
  virtual void record(std::string_view track, std::string_view name, Clock::time_point begin,
                      Clock::time_point end) = 0;
};

/// Records its own lifetime, if there is a sink.
class Span {
 public:
  Span(SpanSink* sink, std::string_view track, std::string_view name)
      : sink_(sink), track_(track), name_(name) {}
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;
  ~Span() {
    if (sink_ != nullptr) sink_->record(track_, name_, begin_, SpanSink::Clock::now());
  }

 private:
  SpanSink* sink_;
  std::string_view track_, name_;
  SpanSink::Clock::time_point begin_ = SpanSink::Clock::now();
};

}  // namespace caffe
