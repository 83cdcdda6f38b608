#include <algorithm>
#include <iostream>

#include "cli/flags.hpp"
#include "format/files.hpp"
#include "profile/comparison.hpp"

DEFINE_double(max_slowdown, 0,
              "a factor such as 1.05: exit with 2 if NEW is slower by more, or 3 if it may be");

namespace caffe::cli {
namespace {

constexpr std::size_t kLayersInATerminal = 12;

void compare(const Arguments& paths) {
  if (is_set("max_slowdown") && !(FLAGS_max_slowdown >= 1))
    fail("-max_slowdown is ", FLAGS_max_slowdown, "; it is a factor of at least 1, such as 1.05");
  if (!FLAGS_report.empty()) prepare_file(FLAGS_report);
  const auto limit = is_set("max_slowdown") ? std::optional(FLAGS_max_slowdown) : std::nullopt;
  Runs old_runs = read_runs(paths[0]);
  Runs new_runs = read_runs(paths[1]);
  const Comparison comparison = SourceLocation{paths[0] + " and " + paths[1]}.with_context(
      [&] { return Comparison(std::move(old_runs), std::move(new_runs), limit); });
  std::cout << render_text(comparison.document(paths[0], paths[1], kLayersInATerminal));
  if (!FLAGS_report.empty()) {
    Document page = comparison.document(paths[0], paths[1], SIZE_MAX);
    std::rotate(page.parts.rbegin(), page.parts.rbegin() + 2,
                page.parts.rend());  // the page starts with the verdict
    write_file(FLAGS_report, render_html(page));
  }
  if (comparison.gate() == Comparison::Gate::kSlower) throw Exit(2);
  if (comparison.gate() == Comparison::Gate::kTooNoisy) throw Exit(3);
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
