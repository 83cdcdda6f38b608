// The whole public interface.
#pragma once

#include "caffe/custom_layer.hpp"
#include "caffe/error.hpp"
#include "caffe/net.hpp"
#include "caffe/program.hpp"
#include "caffe/solver.hpp"
