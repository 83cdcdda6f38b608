#pragma once

#include <functional>

#include "caffe/solver.hpp"

namespace caffe::cli {

/// Runs `work` as the ranks that mpirun or -gpu asks for, giving it the options for its rank. Only
/// rank 0 logs, and a failure anywhere ends them all with one message.
void run_as_ranks(SolverOptions options, const std::function<void(const SolverOptions&)>& work);

}  // namespace caffe::cli
