#pragma once

#include "caffe/export.hpp"
#include "caffe/options.hpp"

namespace caffe {

/// Runs the whole `caffe` program with these additional layer types, and returns the exit status.
/// Call it from `main`: it takes over glog, gflags and the signals.
///
/// It loads the command line's library, which defines `-model` and the other flags. A program that
/// calls it cannot define flags of the same names; any other program can.
CAFFE_EXPORT int run_program(int argc, char** argv, const LayerTypes& layer_types = {});

}  // namespace caffe
