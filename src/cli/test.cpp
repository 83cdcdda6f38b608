#include "cli/flags.hpp"
#include "net/report.hpp"
#include "net/weights.hpp"
#include "runtime/runtime.hpp"
#include "solver/evaluation.hpp"

namespace caffe::cli {
namespace {

void test(const Arguments& /*none*/) {
  const Runtime runtime(run_options());
  const NetDescription description = model(NetPhase::kTest);
  const Arguments weights = required_weights();
  Executor net(description, runtime.context(), {});
  load_weights(net.graph(), net.device(), weights, MissingWeights::kFail);
  log_summary("Net", net);
  run_test(net, iterations());
}

}  // namespace

Command test_command() {
  return {"test",
          "Score a trained net on its test data",
          "-model FILE -weights FILE [-iterations N]",
          with_net_flags({"model", "weights", "iterations"}),
          0,
          0,
          test};
}

}  // namespace caffe::cli
