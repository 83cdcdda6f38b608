#pragma once

#include "profile/timeline.hpp"
#include "profile/timings.hpp"
#include "solver/optimizer.hpp"

namespace caffe {

struct Benchmark {
  Executor& net;
  Index iterations;
  Timeline& timeline;  ///< the one that the net's loaders report to
  /// With an optimizer, a step is `passes` forward and backward passes and an update.
  Optimizer* optimizer = nullptr;
  Index passes = 1;
};

/// Times steps of a net, on random values in its inputs, and logs Caffe's lines.
Timings run_benchmark(const Benchmark& benchmark);

}  // namespace caffe
