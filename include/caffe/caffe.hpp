// The whole public interface.
#pragma once

#include "caffe/error.hpp"
#include "caffe/net.hpp"
#include "caffe/solver.hpp"
