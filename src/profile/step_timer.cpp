#include "profile/step_timer.hpp"

#include <array>
#include <cmath>
#include <utility>

namespace caffe {

std::string_view StepTimer::name_of(const Interval& interval) const {
  if (interval.activity == Activity::kUpdate) return "update";
  return interval.layer != kNoLayer ? std::string_view(net_.graph().nodes[interval.layer].spec.name)
                                    : "";
}

void StepTimer::begin(int layer, Activity activity) {
  const Interval interval{layer, activity};
  net_.device().mark_time(
      name_of(interval));  // first: a GPU only now issues the previous one's work
  if (intervals_.empty()) start_ = SpanSink::Clock::now();
  intervals_.push_back(interval);
}

void StepTimer::used_kernel(std::string_view name) {
  if (!intervals_.empty()) kernels_[intervals_.back().layer].emplace(name);
}

void StepTimer::end() {
  const Activity ended = intervals_.back().activity;
  begin(kNoLayer, ended == Activity::kBackward ? ended : Activity::kForward);
}

std::vector<StepTimer::Interval> StepTimer::finish_step() {
  constexpr std::array kTracks = {"forward", "backward", "wait for data", "update"};
  net_.device().mark_time("");
  const std::vector<double> lengths = net_.device().take_intervals();
  SpanSink::Clock::time_point time = start_;
  for (std::size_t i = 0; i < intervals_.size(); ++i) {
    Interval& interval = intervals_[i];
    interval.milliseconds = lengths[i];
    const auto begin =
        std::exchange(time, time + std::chrono::nanoseconds(std::llround(1e6 * lengths[i])));
    if (spans_ != nullptr && !name_of(interval).empty())
      spans_->record(kTracks[static_cast<int>(interval.activity)], name_of(interval), begin, time);
  }
  return std::exchange(intervals_, {});
}

}  // namespace caffe
