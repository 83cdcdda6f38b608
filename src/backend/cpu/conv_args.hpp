#pragma once

#include "ops/channel.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {

/// The arguments of a convolution or of its transpose, in one form: weights applied to a source
/// image to write a target image. Kernels that serve both the forward and backward pass take this.
struct ConvArgs {
  explicit ConvArgs(const ops::Convolve& op)
      : geometry(op.geometry), source(op.x), weights(op.weights), bias(op.bias), target(op.y) {}
  explicit ConvArgs(const ops::FusedConvolve& both) : ConvArgs(both.convolve) {
    epilogue = &both.epilogue;
  }
  explicit ConvArgs(const ops::ConvolveTransposed& op)
      : geometry(op.geometry),
        transposed(true),
        source(op.y),
        weights(op.weights),
        bias(op.bias),
        target(op.x) {}

  ImageView source_view() const { return transposed ? geometry.y() : geometry.x(); }
  ImageView target_view() const { return transposed ? geometry.x() : geometry.y(); }
  Index group_sources() const { return source_view().channels / geometry.groups; }
  Index group_targets() const { return target_view().channels / geometry.groups; }

  /// The taps that connect source channel 0 of a group to its target channel 0.
  const float* group_weights(Index group) const {
    return weights + group * geometry.group_outputs() * geometry.group_inputs() * geometry.taps();
  }
  /// The distance from one channel's taps to those of the next source or target channel.
  Index source_stride() const { return geometry.taps() * (transposed ? group_targets() : 1); }
  Index target_stride() const { return geometry.taps() * (transposed ? 1 : group_sources()); }

  ops::ConvolutionGeometry geometry;
  bool transposed = false;
  const float* source;
  const float* weights;
  const float* bias;
  float* target;
  const ops::ChannelAffine* epilogue = nullptr;  ///< works in place on the target
};

}  // namespace caffe::cpu
