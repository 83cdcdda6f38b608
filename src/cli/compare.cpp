#include <algorithm>
#include <iostream>

#include "cli/flags.hpp"
#include "format/files.hpp"
#include "profile/comparison.hpp"

DEFINE_double(max_slowdown, 0,
              "exit with status 2 if NEW is slower by more than this factor, such as 1.05");

namespace caffe::cli {
namespace {

constexpr std::size_t kLayersInATerminal = 12;

void compare(const Arguments& paths) {
  if (is_set("max_slowdown") && !(FLAGS_max_slowdown >= 1))
    fail("-max_slowdown is ", FLAGS_max_slowdown, "; it is a factor of at least 1, such as 1.05");
  if (!FLAGS_report.empty()) prepare_file(FLAGS_report);
  const Runs old_runs = read_runs(paths[0]);
  const Runs new_runs = read_runs(paths[1]);
  const Comparison comparison = SourceLocation{paths[0] + " and " + paths[1]}.with_context(
      [&] { return Comparison(old_runs, new_runs); });
  std::cout << render_text(comparison.document(paths[0], paths[1], kLayersInATerminal));
  if (!FLAGS_report.empty()) {
    Document page = comparison.document(paths[0], paths[1], SIZE_MAX);
    std::rotate(page.parts.rbegin(), page.parts.rbegin() + 2,
                page.parts.rend());  // the page starts with the verdict
    write_file(FLAGS_report, render_html(page));
  }
  const StepRatio& ratio = comparison.ratio;
  if (is_set("max_slowdown") && (ratio.changed() || ratio.undecided()) &&
      ratio.estimate > FLAGS_max_slowdown)
    throw Exit(2);
}

}  // namespace

Command compare_command() {
  return {"compare",
          "Compare two timings, and show which layers explain a slowdown",
          "OLD NEW    (files of caffe time -json, logs of any caffe time, or folders of them)",
          "old.json new.json",
          {"max_slowdown", "report"},
          2,
          2,
          compare};
}

}  // namespace caffe::cli
