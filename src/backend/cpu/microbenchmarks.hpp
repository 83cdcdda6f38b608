#pragma once

#include "backend/cpu/workers.hpp"

namespace caffe::cpu {

/// The reference loop's data fits in any L2 cache, and in no L1 cache.
constexpr Index kMicrobenchmarkFloats = 49152;

/// GFLOP/s on all threads, over about a millisecond.
double run_microbenchmark(Microbenchmark which, Workers& workers);

}  // namespace caffe::cpu
