// Between 3x3 or 4x4 filters and their spectra, a patch at a time. A patch is turned so that each
// tap is one line, [source][target], and both passes then run along those lines.
#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// Some source channels of a group, by some of its targets.
struct Patch {
  static constexpr Index kMaxSources = 16;

  Index group, first_source, sources, first_target, targets;
};

class FilterTransform {
 public:
  /// `pitch` is the distance between a patch's sources in a spectrum.
  FilterTransform(Scratch& scratch, const Tiling& tiling, Index pitch, int threads);

  void transform(const ConvArgs& args, const Patch& patch, float* transformed, Index point_stride,
                 int thread) const;
  /// The patch's targets may run on through later groups.
  void add_gradient(const float* transformed, Index point_stride, const Patch& patch,
                    const ops::ConvolutionWeightGradient& op, int thread) const;

 private:
  float* tap(int thread, Index number) const { return slabs_[thread] + number * line_; }
  float* half(int thread, Index row, Index column) const {
    return tap(thread, taps_ * (taps_ + row) + column);
  }

  LineTransforms down_, across_;
  Index taps_, pitch_, line_;
  Slabs slabs_;
};

}  // namespace caffe::cpu::winograd
