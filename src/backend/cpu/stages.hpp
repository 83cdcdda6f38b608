#pragma once

#include "ops/elementwise.hpp"

namespace caffe::cpu {

/// The elementwise work on a convolution's result, in the form that kernels apply to their
/// registers. Each stage is optional, and they apply in this order.
struct Stages {
  const float* scale = nullptr;  ///< for each channel; present together with `shift`
  const float* shift = nullptr;
  ops::Activation activation;
  const float* slopes = nullptr;  ///< for each channel
  const float* residual = nullptr;
  float sum_slope = 1;
  ops::GradientTail gradient;

  const float* target = nullptr;  ///< the result, whose offsets apply to the other tensors too
};

}  // namespace caffe::cpu
