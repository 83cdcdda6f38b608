#pragma once

#include "graph/weights.hpp"
#include "solver/evaluation.hpp"

namespace caffe {

/// The nets that a solver file names, each in its variant.
struct SolverNets {
  struct Test {
    NetDescription net;
    Index batches;  ///< or kWholeSet
    DetectionScoring scoring;
    std::optional<Settings> file;  ///< what `net` is a variant of
    NetVariant variant;
  };

  /// `requested` has the level and stages from the command line; its phase is not used.
  SolverNets(const Settings& solver, const NetVariant& requested);

  NetDescription train;
  std::vector<Test> tests;
};

/// The solver's `weights`. As in Caffe, each entry may itself be a list with commas.
std::vector<std::string> initial_weights(const Settings& solver);
/// What the solver says of initial weights that do not fit. It must ask to have them skipped.
ShapeMismatch shape_mismatch(const Settings& solver);

}  // namespace caffe
