#pragma once

#include "profile/timeline.hpp"
#include "solver/observer.hpp"

namespace caffe {

/// Puts each step's layers on the timeline, and writes that when the run ends.
std::unique_ptr<TrainingObserver> make_training_trace(const std::string& path, Timeline& timeline);

/// Keeps a page with the run's curves up to date. A resumed run continues the page that it finds.
std::unique_ptr<TrainingObserver> make_training_report(const std::string& path);

}  // namespace caffe
