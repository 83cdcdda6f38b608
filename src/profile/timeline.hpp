#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/tracer.hpp"

namespace caffe {

/// Gathers spans from all threads.
class Timeline final : public SpanSink {
 public:
  /// Without `keep_spans`, it only adds up how busy the loaders are.
  explicit Timeline(bool keep_spans) : keep_spans_(keep_spans) {}

  void record(std::string_view track, std::string_view name, Clock::time_point begin,
              Clock::time_point end) override;

  /// So far, over all of their threads.
  double loader_milliseconds() const;

  /// In Chrome's trace event format, which Perfetto opens.
  void write(const std::string& path) const;

 private:
  struct Event {
    std::size_t track;
    std::string name;
    Clock::time_point begin, end;
  };

  bool keep_spans_;
  Clock::time_point start_ = Clock::now();
  mutable std::mutex mutex_;
  std::map<std::string, std::size_t, std::less<>> tracks_;
  std::vector<Event> events_;
  Clock::duration loading_{};
};

}  // namespace caffe
