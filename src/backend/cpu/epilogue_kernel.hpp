#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/memory.hpp"

namespace caffe::cpu {

/// Applies a convolution's bias and fused epilogue to pixels that a kernel has just written, while
/// they are still in the cache.
class EpilogueKernel {
 public:
  EpilogueKernel(const ConvArgs& args, Scratch& scratch);

  /// Applies it to `count` consecutive pixels of the target.
  void operator()(float* pixels, Index count) const {
    if (apply_ != nullptr) apply_(tables_, pixels, count * channels_);
  }

  /// y = leaky_relu((y + offset) * scale + shift) + residual. The tables repeat for `period`
  /// floats, a whole number of both pixels and vectors.
  struct Tables {
    Index period;
    const float* offset;
    const float* scale;
    const float* shift;
    float slope;
    const float* target;
    const float* residual;
  };
  using Apply = void (*)(const Tables&, float*, Index);

 private:
  Index channels_;
  Tables tables_{};
  Apply apply_ = nullptr;
};

}  // namespace caffe::cpu
