#include <glog/logging.h>

#include <iostream>

#include "cli/model_files.hpp"
#include "compress/fold.hpp"
#include "compress/quantize_pass.hpp"
#include "compress/sparsity.hpp"
#include "exec/log_summary.hpp"
#include "format/files.hpp"
#include "graph/validate_labels.hpp"
#include "judge/judge.hpp"
#include "judge/test_report.hpp"
#include "judge/whole_images.hpp"
#include "runtime/runtime.hpp"
#include "solver/snapshots.hpp"
#include "solver/solver_nets.hpp"
#include "transform/class_names.hpp"
#include "transform/subgraph.hpp"

DEFINE_bool(whole_images, false, "score each whole image, uncropped, and padded as predict does");
DEFINE_bool(confusion_matrix, false, "print how often each class is taken for each other");
DEFINE_bool(display_sparsity, false,
            "log the sparsity (fraction of zero weights) of each convolution");
DEFINE_bool(optimize_net, false, "first fold BatchNorm, Scale and Bias, as caffe optimize does");
DEFINE_string(ap_version, "11point",
              "the kind of average precision: 11point, MaxIntegral, Integral or COCO");
DEFINE_bool(show_per_class_result, true, "log each class's average precision");

namespace caffe::cli {
namespace {

// What to test, and how.
struct TestJob {
  Settings net;
  NetVariant variant;
  Arguments weights;
  Index batches;
  DetectionScoring scoring;
  bool whole_images;
};

TestJob job_of_model() {
  warn_if_set({"solver"}, "beside -model");
  const Settings net =
      read_net(required(FLAGS_model, "model", "the net's prototxt, unless -solver is given"));
  return {net,
          variant(NetPhase::kTest),
          required_weights(),
          FLAGS_whole_images && !is_set("iterations") ? kWholeSet : test_iterations(),
          {},
          FLAGS_whole_images};
}

// The solver's first test, of its best weights or else its latest.
TestJob job_of_solver() {
  const Settings solver = read_solver(FLAGS_solver);
  const SolverNets nets(solver, {NetPhase::kTrain});
  if (nets.tests.empty()) solver.location().fail("it has no test net; give -model");
  const SolverNets::Test& test = nets.tests[0];
  TestJob job{test.file.value(),
              test.variant,
              split(FLAGS_weights, ','),
              is_set("iterations") ? test_iterations() : test.batches,
              test.scoring,
              is_set("whole_images") ? FLAGS_whole_images : solver.flag("test_whole_images")};
  const NetVariant requested = variant(NetPhase::kTest);
  if (requested.level) job.variant.level = requested.level;
  std::ranges::copy(requested.stages, std::back_inserter(job.variant.stages));
  if (job.weights.empty()) job.weights = {Snapshots(solver).trained_weights()};
  if (FLAGS_whole_images && !is_set("iterations")) job.batches = kWholeSet;
  // These are the files that -output_model must not overwrite.
  FLAGS_model = job.net.location().file;
  FLAGS_weights = join(job.weights, ",");
  LOG(INFO) << "Testing " << join(job.weights, ", ");
  return job;
}

TrainedNet load(const TestJob& job, const NetContext& context) {
  try {
    return {job.net, job.weights, job.variant, context};
  } catch (const Error& error) {
    if (job.whole_images) throw;
    NetContext padding = context;
    score_whole_images(padding);
    Problems other;
    if (!tolerate(&other, [&] { TrainedNet(job.net, job.weights, job.variant, padding); })) throw;
    fail(error.what(), "; -whole_images pads the images to a size that the net takes");
  }
}

void present(const TestReport& report, const Test::Result& result, bool has_names) {
  LOG_IF(WARNING, FLAGS_confusion_matrix && !report.knows_classes())
      << "-confusion_matrix has no effect, since the net's labels are not classes or objects";
  if (report.knows_classes() && (has_names || FLAGS_confusion_matrix))
    std::cout << '\n'
              << render_text(report.summary(result.scores, FLAGS_confusion_matrix)) << std::flush;
  if (!FLAGS_json.empty()) write_file(FLAGS_json, report.json(result));
  if (!FLAGS_report.empty()) write_file(FLAGS_report, render_html(report.page(result)));
}

void run_tests(bool segmentation, const std::function<void(DetectionScoring&)>& adjust = {}) {
  const Runtime runtime(run_options());
  TestJob job = FLAGS_model.empty() && !FLAGS_solver.empty() ? job_of_solver() : job_of_model();
  const std::string stem = FLAGS_output_model.empty() ? "" : output_model();
  if (adjust) adjust(job.scoring);
  for (const std::string& path : {FLAGS_json, FLAGS_report}) {
    if (!path.empty()) prepare_file(path);
  }
  if (job.whole_images && (FLAGS_optimize_net || !stem.empty()))
    fail("whole images cannot be scored with -optimize_net or -output_model");
  const bool has_names = !FLAGS_class_names.empty() || job.net.has("class_names_file");
  NetContext context = runtime.context();
  context.keeps_scored =
      has_names || FLAGS_confusion_matrix || !FLAGS_json.empty() || !FLAGS_report.empty();
  if (job.whole_images) score_whole_images(context);

  TrainedNet trained = load(job, context);
  if (FLAGS_optimize_net) trained = TrainedNet(trained, fold_layers(trained));
  const NetDescription& description = trained.description();
  const std::unique_ptr<Executor> counting =
      segmentation ? trained.with_same_weights(with_confusion_matrix(description), context)
                   : nullptr;
  Executor& net = counting ? *counting : trained.net();
  validate_labels(net.graph());
  log_summary("Net", net);
  LOG_IF(INFO, segmentation && Judge(net, {}).task() == Judge::Task::kClassify)
      << "Labels for each sample = 1, so each sample counts as one pixel.";

  const ClassNames names =
      context.keeps_scored ? any_class_names(description, FLAGS_class_names) : ClassNames();
  std::optional<TestReport> report;
  if (context.keeps_scored)
    report.emplace(net, names, join(job.weights, ", "), !FLAGS_report.empty());
  const Test test(net, job.batches, job.scoring, has_names ? names : ClassNames());
  const Test::Result result = run_and_log(test, [&](const Test::Batch& batch) {
    if (report) report->add(batch);
  });
  if (report) present(*report, result, has_names);
  if (FLAGS_display_sparsity) log_sparsity(net);
  if (!stem.empty()) save(with_observed_quantization(trained, net.graph()), stem);
}

void test_detection(const Arguments& /*none*/) {
  const auto version =
      static_cast<ApVersion>(choice("ap_version", FLAGS_ap_version, ap_version_names()));
  run_tests(false, [&](DetectionScoring& scoring) {
    scoring = {is_set("ap_version") ? version : scoring.version, FLAGS_show_per_class_result,
               "test_detection, like eval_type \"detection\","};
  });
}

Arguments test_flags(Arguments own = {}) {
  own.insert(own.begin(), {"model", "solver", "weights", "iterations", "whole_images",
                           "class_names", "confusion_matrix", "json", "report", "display_sparsity",
                           "optimize_net", "output_model"});
  return with_net_flags(own);
}

}  // namespace

Command test_command() {
  return {"test",
          "Score a trained net on its test data",
          "-solver FILE | -model FILE -weights FILE [-iterations N|all]",
          "-model train_val.prototxt -weights net.caffemodel -iterations 100",
          test_flags(),
          0,
          0,
          [](const Arguments& /*none*/) { run_tests(false); }};
}

Command test_segmentation_command() {
  return {"test_segmentation",
          "Score a segmentation net, with pixel accuracy and per-class IoU",
          "-solver FILE | -model FILE -weights FILE [-iterations N|all]",
          "-model train_val.prototxt -weights net.caffemodel -iterations 100",
          test_flags(),
          0,
          0,
          [](const Arguments& /*none*/) { run_tests(true); }};
}

Command test_detection_command() {
  return {"test_detection",
          "Score a detector, with mean average precision (mAP)",
          "-solver FILE | -model FILE -weights FILE [-iterations N|all] [-ap_version NAME]",
          "-model test.prototxt -weights net.caffemodel -iterations 100 -ap_version COCO",
          test_flags({"ap_version", "show_per_class_result"}),
          0,
          0,
          test_detection};
}

}  // namespace caffe::cli
