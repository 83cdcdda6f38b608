// A product that skips the zeros of its left operand. After a ReLU, half of the values or more are
// zero, and a dense 1x1 convolution already runs at the processor's peak.
#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu {

class ZeroSkipping {
 public:
  static constexpr const char* kFamily = "zero_skipping";

  /// The columns that it takes at a time; 0 if the instruction set is too narrow for it to pay.
  static Index width();

  /// Whether the convolution is wide enough, and the user allows it.
  static bool suits(const ConvArgs& args, const Device& device);

  ZeroSkipping(Scratch& scratch, int threads);

  /// Computes a product with one group and packed panels. The dense kernel does the columns that
  /// are left over, or all if `a` has too few zeros. Along the depth, `a` is contiguous in runs of
  /// `run`.
  void multiply(GemmArgs p, Index run, int thread) const;

 private:
  GemmMicrokernel dense_ = gemm_microkernel();
  Slabs lists_;
};

}  // namespace caffe::cpu
