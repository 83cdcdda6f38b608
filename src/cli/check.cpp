#include "check/check.hpp"

#include <iostream>

#include "cli/flags.hpp"
#include "runtime/runtime.hpp"

namespace caffe::cli {
namespace {

void check_all(const Arguments& /*none*/) {
  if (FLAGS_solver.empty() == FLAGS_model.empty()) fail("give -solver or -model, but not both");
  const Runtime runtime(run_options());
  Checker checker(runtime.context(), split(FLAGS_weights, ','), std::cout);
  if (FLAGS_solver.empty()) {
    checker.check_model(FLAGS_model, variant(NetPhase::kTest));
  } else {
    checker.check_solver(FLAGS_solver, variant(NetPhase::kTrain));
  }
  const std::vector<std::string>& problems = checker.problems();
  for (const std::string& problem : problems) std::cout << "problem: " << problem << '\n';
  std::cout << (problems.empty() ? "No problems found.\n" : "") << std::flush;
  if (!problems.empty())
    fail("found ", problems.size(), problems.size() == 1 ? " problem" : " problems");
}

}  // namespace

Command check_command() {
  return {"check",
          "Build the nets, read all their data, and list every problem",
          "-solver FILE | -model FILE  [-weights FILE]",
          "-solver solver.prototxt",
          {"solver", "model", "weights", "level", "stage", "gpu", "cpu"},
          0,
          0,
          check_all};
}

}  // namespace caffe::cli
