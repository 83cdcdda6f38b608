#include <iostream>

#include "cli/any_model.hpp"
#include "format/files.hpp"
#include "profile/costs.hpp"
#include "runtime/runtime.hpp"

DEFINE_string(dot, "", "write the net's graph to this Graphviz file");

namespace caffe::cli {
namespace {

void summarize_net(const Arguments& /*none*/) {
  if (!FLAGS_dot.empty()) prepare_file(FLAGS_dot);
  const Runtime runtime(run_options());
  const NetDescription description = with_requested_data(model_in_phase(runtime.context()));
  const Executor net(description, runtime.context(),
                     {.backward = phase() == NetPhase::kTrain, .shapes_only = true});
  std::cout << render_text(summarize(net));
  if (!FLAGS_dot.empty()) write_file(FLAGS_dot, draw(net.plan().unoptimized));
}

}  // namespace

Command summary_command() {
  return {"summary",
          "List a net's shapes, parameters, multiply-adds and memory",
          "-model FILE [-synthetic N,C,H,W] [-dot FILE]",
          "-model train_val.prototxt -dot net.dot",
          {"model", "phase", "synthetic", "level", "stage", "optimize", "memory_limit", "dot"},
          0,
          0,
          summarize_net};
}

}  // namespace caffe::cli
