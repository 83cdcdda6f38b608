// Transforms 3x3 or 4x4 filters to the Winograd domain, and their gradients back, a patch at a
// time. A patch is transposed so that each tap is one contiguous line, [source][target], and the
// column and row transforms both run along those lines.
#pragma once

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/memory.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// A range of a group's source channels, by a range of its target channels.
struct Patch {
  static constexpr Index kMaxSources = 16;

  Index group, first_source, sources, first_target, targets;
};

class FilterTransform {
 public:
  /// `pitch` is the distance between a patch's source channels in the Winograd domain.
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
