// The command line is a shared library of its own. gflags registers a flag as soon as its library
// is loaded, and aborts a program that defines the same name.
#pragma once

#include "caffe/export.hpp"
#include "caffe/options.hpp"

/// The implementation of caffe::run_program.
extern "C" CAFFE_EXPORT int caffe_cli_main(int argc, char** argv,
                                           const caffe::LayerTypes& layer_types);
