#pragma once

#include "solver/lengths.hpp"

namespace caffe {

/// How long a solver runs, and how often it displays and tests.
struct SolverIntervals {
  explicit SolverIntervals(const Lengths& lengths) {
    const Settings& solver = lengths.solver();
    max_iter = lengths.at_least("max_iter", 0);
    iter_size = solver.at_least("iter_size", 1);
    display = solver.at_least("display", 0);
    average_loss = min<Index>(solver.at_least("average_loss", 1), 1 << 20);
    const bool has_tests = solver.has("test_iter") || solver.flag("test_whole_set");
    test_interval = lengths.at_least("test_interval", has_tests ? 1 : 0);
    test_initialization = solver.flag("test_initialization");
    test_loss = solver.flag("test_compute_loss");
    always_tests_at_end = lengths.is_in_epochs("test_interval") || solver.has("snapshot_best");
    if (!lengths.has("max_iter")) solver.location().fail("max_iter is missing");
  }

  Index max_iter, iter_size, display, average_loss, test_interval;
  bool test_initialization, test_loss;
  bool always_tests_at_end;  ///< Caffe does so only at a multiple of the interval
};

}  // namespace caffe
