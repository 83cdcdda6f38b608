// A product that skips the zeros of its left operand. After a ReLU, half of the values or more are
// zero, and a dense 1x1 convolution already runs at the processor's peak.
#pragma once

#include "backend/cpu/gemm_microkernel.hpp"

namespace caffe::cpu {

class ZeroSkipping {
 public:
  static constexpr const char* kFamily = "zero_skipping";

  /// The columns that it takes at a time; 0 if the instruction set is too narrow for it to pay.
  static Index width();

  ZeroSkipping(Scratch& scratch, int threads);

  /// Computes the first columns of a product with one group and packed panels, and returns how
  /// many. That is none if `a` has too few zeros. Along the depth, `a` is contiguous in runs of
  /// `run`.
  Index multiply(const GemmArgs& p, Index run, int thread) const;

 private:
  Slabs lists_;
};

}  // namespace caffe::cpu
