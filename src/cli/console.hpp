// Standard error: the log, and on a terminal a progress bar that stays below it.
#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "core/progress.hpp"

namespace caffe::cli {

/// While it lives, glog's messages go to standard error in Caffe's format, and to files if
/// -log_dir asks.
class Console {
 public:
  explicit Console(const char* program);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  /// Hides the messages below that severity, as -minloglevel does.
  void show_from(int severity);

 private:
  class Sink;
  std::unique_ptr<Sink> sink_;
};

/// How many warnings there have been, shown or not.
std::size_t warnings_logged();
/// Fails if standard output has lost some text, or the log has for lack of space.
void check_streams();

/// Shows nothing unless standard error is a terminal.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `details` is called whenever the bar is drawn, for some words to follow the counts.
  void show(Index done, Index total, Index images_each = 1,
            const std::function<std::string()>& details = {});
  /// Shows the bar on a terminal, and otherwise logs Caffe's line after every 1000 files.
  Progress for_files();

 private:
  using Clock = std::chrono::steady_clock;

  Index first_ = -1;
  Clock::time_point started_, drawn_;
};

}  // namespace caffe::cli
