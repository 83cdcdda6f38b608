// Transforms filters to the Winograd domain, and their gradients back, a patch at a
// time. A patch is transposed so that each tap is one contiguous line, [source][target], and the
// column and row transforms both run along those lines.
#pragma once

#include "backend/cpu/filter_packing.hpp"
#include "backend/cpu/winograd/tiling.hpp"

namespace caffe::cpu::winograd {

/// The most sources in a patch that is transformed at once.
constexpr Index kPatchSources = 16;

class FilterTransform {
 public:
  /// `pitch` is the distance between a patch's source channels in the Winograd domain.
  FilterTransform(Scratch& scratch, const ops::ConvolutionGeometry& g, const Tiling& tiling,
                  Index pitch, int threads);

  /// The distances between a patch's points, and between its phases, in the Winograd domain.
  struct Strides {
    Index point, phase;
  };

  void transform(const ConvArgs& args, const Patch& patch, float* transformed, Strides strides,
                 int thread) const;
  /// The patch's targets may run on through later groups.
  void add_gradient(const float* transformed, Strides strides, const Patch& patch,
                    const ops::ConvolutionWeightGradient& op, int thread) const;

 private:
  const Index* locate_taps(Scratch& scratch, const ops::ConvolutionGeometry& g, bool rotated) const;

  float* tap(int thread, Index phase, Index row, Index column) const {
    return slabs_[thread] + ((phase * height_ + row) * width_ + column) * line_;
  }
  float* half(int thread, Index row, Index column) const {
    return tap(thread, phases_, row, column);
  }

  LineTransforms down_, across_;
  Index height_, width_, phases_, pitch_, line_;
  Slabs slabs_;
  const Index *tap_offsets_, *rotated_offsets_;
};

}  // namespace caffe::cpu::winograd
