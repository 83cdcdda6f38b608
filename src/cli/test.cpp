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
DEFINE_string(ap_version, "11point",
              "the kind of average precision: 11point, MaxIntegral, Integral or COCO");
DEFINE_bool(show_per_class_result, true, "log each class's average precision");

namespace caffe::cli {
namespace {

void run_tests(bool segmentation, const DetectionScoring& scoring = {}) {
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
  run_test(net, iterations(), scoring);
  if (FLAGS_display_sparsity) log_sparsity(net);
  if (!stem.empty()) save(with_observed_quantization(trained, net.graph()), stem);
}

void test_detection(const Arguments& /*none*/) {
  const auto version =
      static_cast<ApVersion>(choice("ap_version", FLAGS_ap_version, ap_version_names()));
  run_tests(false, {version, FLAGS_show_per_class_result,
                    "test_detection, like eval_type \"detection\","});
}

Arguments test_flags(Arguments own = {}) {
  own.insert(own.begin(), {"model", "weights", "iterations", "display_sparsity", "optimize_net",
                           "output_model"});
  return with_net_flags(own);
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

Command test_detection_command() {
  return {"test_detection",
          "Score a detector, with mean average precision (mAP)",
          "-model FILE -weights FILE [-iterations N] [-ap_version NAME]",
          "-model test.prototxt -weights net.caffemodel -iterations 100 -ap_version COCO",
          test_flags({"ap_version", "show_per_class_result"}),
          0,
          0,
          test_detection};
}

}  // namespace caffe::cli
