#include "cli/console.hpp"

#include <glog/logging.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <iomanip>
#include <iostream>
#include <mutex>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe::cli {
namespace {

std::atomic<std::size_t> warning_count = 0;
std::atomic<int> log_error = 0;

// The line that stays below the log. It is global, because the process has one standard error.
class StatusLine {
 public:
  void set(std::string text) { print("", &text); }
  void print_above(const std::string& line) { print(line, nullptr); }

 private:
  void print(const std::string& line, std::string* replacement) {
    const std::scoped_lock lock(mutex_);
    std::string output = (text_.empty() ? "" : "\r\033[K") + line;
    if (replacement != nullptr) text_ = std::move(*replacement);
    output += text_;
    // A reader that has gone, as `tee` does on Ctrl-C, no longer wants the log.
    if (std::fwrite(output.data(), 1, output.size(), stderr) < output.size() &&
        (errno == ENOSPC || errno == EDQUOT))
      log_error = errno;
  }

  std::mutex mutex_;
  std::string text_;
};

StatusLine& status_line() {
  static StatusLine line;
  return line;
}

std::string clock_text(double seconds) {
  const auto whole = std::llround(seconds);
  const auto two_digits = [](Index n) { return concat(std::setfill('0'), std::setw(2), n); };
  const std::string minutes =
      whole >= 3600 ? concat(whole / 3600, ":", two_digits(whole / 60 % 60)) : concat(whole / 60);
  return minutes + ":" + two_digits(whole % 60);
}

bool on_terminal() {
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  return terminal;
}

Index terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

class Console::Sink final : public google::LogSink {
 public:
  using google::LogSink::send;

  // Today's glog puts the year in its prefix, which Caffe's log parsers do not expect.
  void send(google::LogSeverity severity, const char* /*path*/, const char* file, int line,
            const google::LogMessageTime& time, const char* message, std::size_t length) override {
    warning_count += severity == google::GLOG_WARNING ? 1 : 0;
    if (severity < least_shown) return;
    std::array<char, 64> prefix{};
    std::snprintf(prefix.data(), prefix.size(), "%c%02d%02d %02d:%02d:%02d.%06d %5d ",
                  "IWEF"[severity], time.month() + 1, time.day(), time.hour(), time.min(),
                  time.sec(), static_cast<int>(time.usec()), gettid());
    status_line().print_above(
        concat(prefix.data(), file, ':', line, "] ", std::string_view(message, length), '\n'));
  }

  std::atomic<int> least_shown = FLAGS_minloglevel;
};

Console::Console(const char* program) : sink_(std::make_unique<Sink>()) {
  reserve_standard_descriptors();
  FLAGS_minloglevel = std::min(FLAGS_minloglevel, int{google::GLOG_WARNING});  // they are counted
  FLAGS_log_year_in_prefix = false;
  if (!FLAGS_log_dir.empty()) prepare_folder(FLAGS_log_dir);
  FLAGS_logtostderr = FLAGS_alsologtostderr = false;
  FLAGS_stderrthreshold = google::GLOG_FATAL;
  google::InitGoogleLogging(program);
  for (const auto severity :
       {google::GLOG_INFO, google::GLOG_WARNING, google::GLOG_ERROR, google::GLOG_FATAL}) {
    if (FLAGS_log_dir.empty()) google::SetLogDestination(severity, "");
  }
  google::AddLogSink(sink_.get());
}

Console::~Console() {
  google::RemoveLogSink(sink_.get());
  google::ShutdownGoogleLogging();
  FLAGS_minloglevel = sink_->least_shown;
}

void Console::show_from(int severity) {
  sink_->least_shown = severity;
  FLAGS_minloglevel = std::min(severity, int{google::GLOG_WARNING});
}

std::size_t warnings_logged() { return warning_count; }

void check_streams() {
  errno = 0;
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0 || !std::cout.flush())
    fail("cannot write to standard output",
         errno != 0 ? ": " + std::generic_category().message(errno) : "");
  if (log_error != 0) fail_system("write", "the log", log_error);
}

ProgressBar::~ProgressBar() { status_line().set(""); }

void ProgressBar::show(Index done, Index total, Index images_each,
                       const std::function<std::string()>& details) {
  if (!on_terminal()) return;
  const Clock::time_point now = Clock::now();
  if (first_ < 0) {
    first_ = done;
    started_ = now;
  }
  if (done == first_ || now - drawn_ < std::chrono::milliseconds(100)) return;
  drawn_ = now;

  const double per_second =
      static_cast<double>(done - first_) / std::chrono::duration<double>(now - started_).count();
  const double images = per_second * static_cast<double>(images_each);
  std::string figures = concat(' ', done, '/', total, "  ", details ? details() : "");
  const std::string speed =
      concat(std::fixed, std::setprecision(images < 100 ? 1 : 0), images, " images/s  ");
  const std::string left = clock_text(static_cast<double>(total - done) / per_second) + " left";
  // A line that wrapped could not be erased.
  const Index max_width = terminal_width() - 1;
  figures += (2 + std::ssize(figures + speed + left) <= max_width ? speed : "") + left;
  const Index width = std::clamp<Index>(max_width - 2 - std::ssize(figures), 0, 30);
  const Index filled = width * done / total;
  status_line().set(
      concat('[', std::string(filled, '='), std::string(width - filled, ' '), ']', figures)
          .substr(0, max_width));
}

Progress ProgressBar::for_files() {
  return [this](Index done, Index total) {
    show(done, total);
    if (!on_terminal() && done % 1000 == 0 && done < total)
      LOG(INFO) << "Processed " << done << " files.";
  };
}

}  // namespace caffe::cli
