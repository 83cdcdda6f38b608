#include <iostream>

#include "cli/child_command.hpp"
#include "cli/flags.hpp"
#include "compress/pipeline.hpp"
#include "runtime/runtime.hpp"
#include "solver/solver_nets.hpp"

DEFINE_double(sparsity, 0.8, "the target fraction of zero weights");
DEFINE_double(l1_decay, 1e-5, "weight_decay from the L1 stage on");
DEFINE_string(lengths, "0.5,1.5,0.125",
              "the steps of the L1, sparse and QAT stages, as multiples of max_iter");
DEFINE_double(sparse_rate, 4,
              "the sparse stage's multiple of base_lr; for AdamW, the default is 1");
DEFINE_string(seeds, "1", "run once for each of these, and show the means");
DEFINE_bool(dense, false, "also train a float net for as many steps");
DEFINE_string(flags, "", "for every command, as in -flags='-precision bf16'");
DEFINE_string(train_flags, "", "for caffe train, as in -train_flags='-gpu all'");
DEFINE_string(quantize_flags, "", "for caffe quantize, as in -quantize_flags=-per_channel");

namespace caffe::cli {
namespace {

// The stages are forked from this process, so it starts no threads of its own.
Lengths lengths_of(const Settings& solver) {
  const SolverNets nets(solver, {NetPhase::kTrain});
  Lengths unresolved(solver);
  if (unresolved.at_least("max_iter", 0) < 1 || nets.tests.empty())
    solver.location().fail("it needs max_iter or max_epochs, and a test net");
  const auto is_in_epochs = [&](const auto& fields) {
    return unresolved.is_in_epochs(fields.first);
  };
  if (std::ranges::none_of(Lengths::kFields, is_in_epochs)) return unresolved;
  RunOptions options = options_without_gpu();
  options.threads = 1;
  const Runtime runtime(options);
  return {solver, Executor(nets.train, runtime.context(), {.shapes_only = true})};
}

PipelineOptions pipeline_options() {
  const std::vector<double> lengths = numbers(FLAGS_lengths, "lengths");
  if (lengths.size() != 3 || std::ranges::min(lengths) < 0)
    fail("-lengths takes three multiples of max_iter, as in 0.5,1.5,0.125, not ",
         quote(FLAGS_lengths));
  if (split(FLAGS_weights, ',').size() > 1) fail("-weights takes one caffemodel here");
  Arguments flags = split(FLAGS_flags, ' ');
  if (is_set("threads")) flags.insert(flags.begin(), concat("-threads=", threads()));
  if (!FLAGS_gpu.empty()) flags.insert(flags.begin(), "-gpu=" + FLAGS_gpu);
  return {
      required(FLAGS_output, "output", "the folder for the solvers, logs and models of all stages"),
      FLAGS_weights,
      {lengths[0], lengths[1], lengths[2]},
      FLAGS_dense,
      flags,
      split(FLAGS_train_flags, ' '),
      split(FLAGS_quantize_flags, ' '),
      run_in_child};
}

void compress(const Arguments& /*none*/) {
  if (!(FLAGS_sparsity > 0 && FLAGS_sparsity < 1))
    fail("-sparsity is ", FLAGS_sparsity, "; it must lie between 0 and 1");
  const PipelineOptions options = pipeline_options();
  const StageSolvers solvers(
      lengths_of(read_solver(required(FLAGS_solver, "solver", "the solver's prototxt"))),
      {FLAGS_sparsity, within("l1_decay", FLAGS_l1_decay, 0, 1e6),
       is_set("sparse_rate") ? std::optional(within("sparse_rate", FLAGS_sparse_rate, 0, 1e6))
                             : std::nullopt});
  const std::vector<double> seeds = numbers(FLAGS_seeds, "seeds");
  const auto is_seed = [](double x) { return x >= 0 && x <= INT32_MAX && x == std::floor(x); };
  if (seeds.empty() || !std::ranges::all_of(seeds, is_seed))
    fail("-seeds takes whole numbers from 0 on, as in 1,2,3, not ", quote(FLAGS_seeds));
  std::vector<std::vector<StageResult>> runs(seeds.size());
  std::ranges::transform(seeds, runs.begin(), [&](double seed) {
    return run_pipeline(solvers, options, static_cast<int>(seed));
  });
  std::cout << stage_table(runs) << "The models to ship are " << options.folder
            << "/seed_*/final.prototxt and final.caffemodel.\n";
}

}  // namespace

Command compress_command() {
  return {"compress",
          "Train, fine-tune with L1, prune and quantize a solver's net, and tabulate the stages",
          "-solver FILE [-weights FILE] -output FOLDER",
          "-solver solver.prototxt -weights net_best.caffemodel -output compressed",
          {"solver", "weights", "output", "sparsity", "l1_decay", "lengths", "sparse_rate", "seeds",
           "dense", "gpu", "flags", "train_flags", "quantize_flags"},
          0,
          0,
          compress};
}

}  // namespace caffe::cli
