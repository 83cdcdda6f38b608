#include "cli/model_files.hpp"
#include "compress/fold.hpp"
#include "compress/quantize_pass.hpp"
#include "compress/sparsity.hpp"
#include "exec/log_summary.hpp"
#include "graph/validate_labels.hpp"
#include "runtime/runtime.hpp"
#include "solver/evaluation.hpp"
#include "transform/subgraph.hpp"

DEFINE_bool(display_sparsity, false,
            "log the sparsity (fraction of zero weights) of each convolution");
DEFINE_bool(optimize_net, false, "first fold BatchNorm, Scale and Bias, as caffe optimize does");

namespace caffe::cli {
namespace {

void run_tests(bool segmentation) {
  const Runtime runtime(run_options());
  const std::string stem = FLAGS_output_model.empty() ? "" : output_model();
  TrainedNet trained = trained_net(runtime.context());
  if (FLAGS_optimize_net) trained = TrainedNet(trained, fold_layers(trained));
  const std::unique_ptr<Executor> counting =
      segmentation ? trained.with_same_weights(with_confusion_matrix(trained.description()),
                                               runtime.context())
                   : nullptr;
  Executor& net = counting ? *counting : trained.net();
  validate_labels(net.graph());
  log_summary("Net", net);
  run_test(net, iterations());
  if (FLAGS_display_sparsity) log_sparsity(net);
  if (!stem.empty()) save(with_observed_quantization(trained, net.graph()), stem);
}

Arguments test_flags() {
  return with_net_flags(
      {"model", "weights", "iterations", "display_sparsity", "optimize_net", "output_model"});
}

}  // namespace

Command test_command() {
  return {"test",
          "Score a trained net on its test data",
          "-model FILE -weights FILE [-iterations N]",
          "-model train_val.prototxt -weights net.caffemodel -iterations 100",
          test_flags(),
          0,
          0,
          [](const Arguments& /*none*/) { run_tests(false); }};
}

Command test_segmentation_command() {
  return {"test_segmentation",
          "Score a segmentation net, with pixel accuracy and per-class IoU",
          "-model FILE -weights FILE [-iterations N]",
          "-model train_val.prototxt -weights net.caffemodel -iterations 100",
          test_flags(),
          0,
          0,
          [](const Arguments& /*none*/) { run_tests(true); }};
}

}  // namespace caffe::cli
