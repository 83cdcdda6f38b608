#pragma once

#include "ops/channel.hpp"
#include "ops/convolution.hpp"

namespace caffe::cpu {

using ConvolveWithEpilogue = std::pair<ops::Convolve, ops::ChannelAffine>;

/// A convolution or its transpose, told as one thing: a filter that reads a source image and
/// writes a target. The kernels that serve both passes are written against this.
struct ConvArgs {
  explicit ConvArgs(const ops::Convolve& op)
      : geometry(op.geometry), source(op.x), weights(op.weights), bias(op.bias), target(op.y) {}
  explicit ConvArgs(const ConvolveWithEpilogue& both) : ConvArgs(both.first) {
    epilogue = &both.second;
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

  /// The taps that join source channel 0 and target channel 0 of a group ...
  const float* group_weights(Index group) const {
    return weights + group * geometry.group_outputs() * geometry.group_inputs() * geometry.taps();
  }
  /// ... and the distance to those of the next channel on either side.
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
