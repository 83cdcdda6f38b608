#pragma once

#include "backend/cpu/workers.hpp"

namespace caffe::cpu {

/// The yardstick's data fits any second-level cache, and no first-level one.
constexpr Index kMicrobenchmarkFloats = 49152;

/// GFLOP/s on all threads, over about a millisecond.
double run_microbenchmark(Gauge which, Workers& workers);

}  // namespace caffe::cpu
