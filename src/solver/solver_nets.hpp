#pragma once

#include "format/net_description.hpp"

namespace caffe {

/// The nets that a solver file names, each in its variant.
struct SolverNets {
  struct Test {
    NetDescription net;
    Index batches;
  };

  /// `requested` has the level and stages from the command line; its phase is not used.
  SolverNets(const Settings& solver, const NetVariant& requested);

  NetDescription train;
  std::vector<Test> tests;
};

/// The solver's `weights`. As in Caffe, each entry may itself be a list with commas.
std::vector<std::string> initial_weights(const Settings& solver);

}  // namespace caffe
