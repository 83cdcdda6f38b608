#include <glog/logging.h>

#include <algorithm>
#include <iostream>

#include "cli/any_model.hpp"
#include "exec/log_summary.hpp"
#include "format/files.hpp"
#include "graph/validate_labels.hpp"
#include "graph/weights.hpp"
#include "profile/benchmark.hpp"
#include "profile/timing_report.hpp"
#include "runtime/build_facts.hpp"
#include "runtime/runtime.hpp"
#include "solver/solver_nets.hpp"

namespace caffe::cli {
namespace {

Timings time_steps(const Runtime& runtime, const NetDescription& description,
                   const Settings* solver, Timeline& timeline) {
  Executor net(with_requested_data(description), runtime.context(),
               {.backward = phase() == NetPhase::kTrain});
  if (!FLAGS_weights.empty())
    load_weights(net.graph(), net.device(), split(FLAGS_weights, ','), MissingWeights::kWarn);
  validate_labels(net.graph());
  log_summary("Net", net);
  if (phase() == NetPhase::kTrain && std::ranges::none_of(net.graph().values, &Value::has_gradient))
    LOG(INFO) << "No layer needs a gradient, so there is no backward pass to time. "
                 "Give the net a loss, or force_backward: true.";
  Benchmark benchmark{net, iterations(), timeline};
  std::optional<Optimizer> optimizer;
  if (solver != nullptr) {
    benchmark.optimizer = &optimizer.emplace(Optimizer::Rule(*solver), net);
    benchmark.passes = solver->at_least("iter_size", 1);
  }
  Timings timings = run_benchmark(benchmark);
  if (optimizer) timings.options["solver type"] = optimizer->type();
  return timings;
}

void record_options(Timings& timings) {
  const RunOptions options = run_options();
  timings.environment["passes"] = options.optimize ? "on" : "off";
  if (!options.avoided_kernels.empty())
    timings.environment["avoided kernels"] = join(options.avoided_kernels, ",");
  if (options.memory_limit)
    timings.environment["memory limit"] = format_bytes(*options.memory_limit);
  const auto or_none = [](const std::string& flag) { return flag.empty() ? "none" : flag; };
  const NetVariant chosen = variant(phase());
  timings.options.insert({{"phase", phase() == NetPhase::kTrain ? "TRAIN" : "TEST"},
                          {"level", concat(chosen.level.value_or(0))},
                          {"stage", or_none(join(chosen.stages, ","))},
                          {"weights", or_none(FLAGS_weights)},
                          {"cache_mb", concat(options.cache_bytes >> 20)}});
}

Timings time_model_or_solver(Timeline& timeline) {
  if (FLAGS_solver.empty()) {
    const Runtime runtime(run_options(), &timeline);
    return time_steps(runtime, model_in_phase(runtime.context()), nullptr, timeline);
  }
  if (!FLAGS_model.empty()) fail("give -model or -solver, but not both");
  if (phase() != NetPhase::kTrain) fail("-solver times training steps, so -phase must be TRAIN");
  const Settings solver = read_solver(FLAGS_solver);
  return time_steps(
      Runtime::for_solver(solver, {.run = run_options(), .force_cpu = FLAGS_cpu}, &timeline),
      SolverNets(solver, variant(NetPhase::kTrain)).train, &solver, timeline);
}

void time_net(const Arguments& /*none*/) {
  for (const std::string& path : {FLAGS_json, FLAGS_trace, FLAGS_report}) {
    if (!path.empty()) prepare_file(path);
  }
  Timeline timeline(!FLAGS_trace.empty());
  Timings timings = time_model_or_solver(timeline);
  timings.environment.merge(build_facts());
  record_options(timings);

  Document document = describe(timings);
  std::cout << '\n' << render_text(document);
  if (!FLAGS_json.empty()) write_timings(FLAGS_json, timings);
  if (!FLAGS_trace.empty()) timeline.write(FLAGS_trace);
  document.parts.insert(document.parts.end(), {Heading{"Environment"}, environment_table(timings)});
  if (!FLAGS_report.empty()) write_file(FLAGS_report, render_html(document));
}

}  // namespace

Command time_command() {
  return {"time",
          "Time a net or a training step, layer by layer",
          "-model FILE | -solver FILE  [-synthetic N,C,H,W] [-iterations N] [-json FILE]",
          "-model train_val.prototxt -synthetic 32,3,72,72 -json new.json",
          with_net_flags({"model", "solver", "weights", "iterations", "phase", "synthetic", "json",
                          "trace", "report"}),
          0,
          0,
          time_net};
}

}  // namespace caffe::cli
