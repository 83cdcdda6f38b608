#include "check/check.hpp"

#include <iostream>

#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "runtime/runtime.hpp"

DEFINE_string(preview, "", "a folder in which to draw augmented samples with their labels");

namespace caffe::cli {
namespace {

void check_all(const Arguments& /*none*/) {
  if (FLAGS_solver.empty() == FLAGS_model.empty()) fail("give -solver or -model, but not both");
  const std::size_t earlier_warnings = warnings_logged();
  const Runtime runtime(run_options());
  std::optional<Preview> preview;
  if (!FLAGS_preview.empty()) preview.emplace(FLAGS_preview);
  Checker checker(runtime.context(), split(FLAGS_weights, ','), FLAGS_class_names,
                  preview ? &*preview : nullptr, std::cout);
  if (FLAGS_solver.empty()) {
    checker.check_model(FLAGS_model, variant(NetPhase::kTest));
  } else {
    checker.check_solver(FLAGS_solver, variant(NetPhase::kTrain));
  }
  if (preview) std::cout << preview->finish() << '\n';
  const std::vector<std::string>& problems = checker.problems();
  for (const std::string& problem : problems) std::cout << "problem: " << problem << '\n';
  const std::size_t count = warnings_logged() - earlier_warnings;
  const std::string warnings = counted(count, "warning");
  if (problems.empty())
    std::cout << "No problems found" << (count > 0 ? ", but " + warnings : "") << ".\n";
  std::cout << std::flush;
  if (!problems.empty())
    fail("found ", counted(problems.size(), "problem"), count > 0 ? " and " + warnings : "");
}

}  // namespace

Command check_command() {
  return {"check",
          "Build the nets, read all their data, and list every problem",
          "-solver FILE | -model FILE  [-weights FILE] [-preview DIR]",
          "-solver solver.prototxt",
          {"solver", "model", "weights", "preview", "class_names", "level", "stage", "gpu", "cpu"},
          0,
          0,
          check_all};
}

}  // namespace caffe::cli
