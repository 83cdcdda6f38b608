#pragma once

#include "caffe/options.hpp"

namespace caffe {

/// The whole `caffe` program, knowing these layer types too. It returns the exit status. Call it
/// from `main`: it takes over glog, gflags and the signals.
int run_program(int argc, char** argv, const LayerTypes& layer_types = {});

}  // namespace caffe
