#pragma once

#include "format/settings.hpp"

namespace caffe {

/// How long a solver runs, and how often it displays and tests.
struct SolverIntervals {
  explicit SolverIntervals(const Settings& solver)
      : max_iter(solver.at_least("max_iter", 0)),
        iter_size(solver.at_least("iter_size", 1)),
        display(solver.at_least("display", 0)),
        average_loss(min<Index>(solver.at_least("average_loss", 1), 1 << 20)),
        test_interval(solver.at_least("test_interval", solver.has("test_iter") ? 1 : 0)),
        test_initialization(solver.flag("test_initialization")),
        test_loss(solver.flag("test_compute_loss")) {
    if (!solver.has("max_iter")) solver.location().fail("max_iter is missing");
  }

  Index max_iter, iter_size, display, average_loss, test_interval;
  bool test_initialization, test_loss;
};

}  // namespace caffe
