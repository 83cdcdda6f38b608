#include "profile/timeline.hpp"

#include <glog/logging.h>

#include "format/files.hpp"
#include "report/json.hpp"

namespace caffe {
namespace {

constexpr std::size_t kMaxEvents = 500'000;  // a file of some 40 MB

}  // namespace

void Timeline::record(std::string_view track, std::string_view name, Clock::time_point begin,
                      Clock::time_point end) {
  const std::scoped_lock lock(mutex_);
  if (track.starts_with("loader")) loading_ += end - begin;
  if (!keep_spans_ || events_.size() == kMaxEvents) return;
  const std::size_t number = tracks_.emplace(track, tracks_.size() + 1).first->second;
  events_.push_back({number, std::string(name), begin, end});
}

double Timeline::loader_milliseconds() const {
  const std::scoped_lock lock(mutex_);
  return std::chrono::duration<double, std::milli>(loading_).count();
}

void Timeline::write(const std::string& path) const {
  const std::scoped_lock lock(mutex_);
  LOG_IF(WARNING, events_.size() == kMaxEvents)
      << path << " holds only the first " << kMaxEvents << " events";
  const auto event = [](const char* kind, const std::string& name, std::size_t track) {
    return Json{{"ph", kind}, {"name", name}, {"pid", 1}, {"tid", track}};
  };
  const auto naming = [&](const char* what, std::size_t track, const std::string& name) {
    Json json = event("M", what, track);
    json["args"] = {{"name", name}};
    return to_text(json);
  };
  const auto microseconds = [](Clock::duration time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };

  std::string text =
      R"({"displayTimeUnit":"ms","traceEvents":[)" + naming("process_name", 0, "caffe");
  for (const auto& [name, track] : tracks_) text += ",\n" + naming("thread_name", track, name);
  for (const Event& each : events_) {
    Json json = event("X", each.name, each.track);
    json["ts"] = microseconds(each.begin - start_);
    json["dur"] = microseconds(each.end - each.begin);
    text += ",\n" + to_text(json);
  }
  write_file(path, text + "]}\n");
}

}  // namespace caffe
