// BVLC Caffe's C++ interface, for inference. docs/cpp.md says what it covers.
#pragma once

#include "blob.hpp"
#include "common.hpp"
#include "layer.hpp"
#include "layers/memory_data_layer.hpp"
#include "net.hpp"
#include "util/benchmark.hpp"
#include "util/io.hpp"
#include "util/math_functions.hpp"
#include "util/upgrade_proto.hpp"
