#pragma once

#include <glog/logging.h>

#include <deque>
#include <future>
#include <variant>

#include "core/error.hpp"
#include "core/host_device.hpp"

namespace caffe {

enum class OnError { kStop, kSkip };

/// Runs `produce(i)` for i in [0, count) on several threads, and `consume(i, result)` on this
/// one, in order. Skipped items are logged and counted; skipping all of them is an error.
template <class Produce, class Consume>
void in_order(Index count, int threads, OnError on_error, const Produce& produce,
              const Consume& consume) {
  using Outcome = std::variant<decltype(produce(count)), Error>;
  constexpr Index kPerTask = 8;
  const auto task = [&](Index first) {
    std::vector<Outcome> outcomes;
    for (Index i = first; i < min(count, first + kPerTask); ++i) {
      try {
        outcomes.emplace_back(produce(i));
      } catch (const Error& error) {
        outcomes.emplace_back(error);
      }
    }
    return outcomes;
  };

  std::deque<std::future<std::vector<Outcome>>> running;
  Index skipped = 0;
  for (Index started = 0, i = 0; i < count;) {
    for (; started < count && std::ssize(running) < threads; started += kPerTask) {
      running.push_back(std::async(std::launch::async, task, started));
    }
    for (Outcome& outcome : running.front().get()) {
      if (const Error* error = std::get_if<Error>(&outcome)) {
        if (on_error == OnError::kStop) throw *error;
        LOG(WARNING) << "Skipping " << error->what();
        ++skipped;
      } else {
        consume(i, std::get<0>(std::move(outcome)));
      }
      ++i;
    }
    running.pop_front();
  }
  if (skipped == count) fail("none of the ", count, " samples can be read");
  if (skipped > 0) LOG(WARNING) << "Skipped " << skipped << " of " << count << " samples.";
}

}  // namespace caffe
