// `caffe compress`: trains, fine-tunes with L1, prunes and quantizes a solver's net. Each stage is
// a command with a log, so a run that is interrupted goes on from its last snapshot.
#pragma once

#include "compress/stage_solvers.hpp"

namespace caffe {

struct PipelineOptions {
  using Words = std::vector<std::string>;

  std::string folder;
  std::string weights;  ///< if set, they take the place of the first training
  std::array<double, 3>
      lengths;  ///< of the L1, sparse and tuning stages, as multiples of `max_iter`
  bool with_dense_baseline;
  Words flags, train_flags, quantize_flags;
  /// Runs a command, with its output appended to a file, and returns whether it succeeded.
  std::function<bool(const Words& command, const std::string& log)> run;
};

struct StageResult {
  std::string stage;
  Index steps;  ///< of all the training that led here
  std::optional<double> accuracy, mean_iou, mean_ap;
  double sparsity, multiply_adds;
};

/// Runs all stages in FOLDER/seed_N, and leaves final.prototxt and final.caffemodel there.
std::vector<StageResult> run_pipeline(const StageSolvers& solvers, const PipelineOptions& options,
                                      int seed);

/// The means over the seeds, with their ranges.
std::string stage_table(const std::vector<std::vector<StageResult>>& runs);

}  // namespace caffe
