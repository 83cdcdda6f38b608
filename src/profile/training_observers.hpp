#pragma once

#include "profile/timeline.hpp"
#include "solver/observer.hpp"

namespace caffe {

/// Puts each step's layers on the timeline, and writes that when the run ends.
std::unique_ptr<TrainingObserver> make_training_trace(const std::string& path, Timeline& timeline);

/// Keeps a page with the run's curves up to date. A resumed run continues the page that it finds.
std::unique_ptr<TrainingObserver> make_training_report(const std::string& path);

/// Writes the same curves as TensorBoard's events, to a new file in the folder.
std::unique_ptr<TrainingObserver> make_tensorboard_writer(const std::string& folder);

/// How often an observer takes the loss: with the log if it can, so that a GPU waits no more often.
inline Index loss_interval(const TrainingObserver::Run& run) {
  return run.display > 0 ? run.display : max<Index>(1, run.max_iteration / 200);
}

/// The name of value i of a figure that has several.
inline std::string curve_name(const Scores::Figure& figure, std::size_t i,
                              const ClassNames& names) {
  return figure.classes.empty() ? concat('#', i) : name_or_number(names, figure.classes[i]);
}

}  // namespace caffe
