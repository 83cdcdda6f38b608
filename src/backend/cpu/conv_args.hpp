#pragma once

#include "backend/cpu/workers.hpp"
#include "ops/fused_convolution.hpp"

namespace caffe::cpu {

/// The arguments of a convolution or of its transpose, in one form: weights applied to a source
/// image to write a target image. Kernels that serve both the forward and backward pass take this.
struct ConvArgs {
  explicit ConvArgs(const ops::Convolve& op)
      : geometry(op.geometry),
        source(op.x),
        weights(op.weights),
        bias(op.bias),
        target(op.y),
        prologue(op.prologue),
        packed(op.packed) {}
  explicit ConvArgs(const ops::ConvolveTransposed& op)
      : geometry(op.geometry),
        transposed(true),
        source(op.y),
        weights(op.weights),
        bias(op.bias),
        target(op.x),
        packed(op.packed) {}
  template <class Convolution>
  explicit ConvArgs(const ops::Fused<Convolution>& both) : ConvArgs(both.convolve) {
    tail = both.tail;
    if (tail.placement) target = tail.placement->to;
  }

  ImageView source_view() const { return transposed ? geometry.y() : geometry.x(); }
  ImageView target_view() const { return transposed ? geometry.x() : geometry.y(); }
  /// The image that the target's offsets refer to, which a placement makes wider.
  ImageView placed_view() const {
    ImageView view = target_view();
    if (tail.placement) view.channels = tail.placement->axes[0].to_stride;
    return view;
  }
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
  ops::Prologue prologue;
  PackedWeights* packed;
  ops::ConvolutionTail tail;
};

/// The arguments of a weight gradient, with or without that of the bias.
struct GradientArgs : ops::ConvolutionWeightGradient {
  explicit GradientArgs(const ops::ConvolutionWeightGradient& op) : ConvolutionWeightGradient(op) {}
  explicit GradientArgs(const ops::ConvolutionGradients& both)
      : ConvolutionWeightGradient(both.weights), bias_gradient(both.bias.sums) {}

  float* bias_gradient = nullptr;
};

/// Offers one kernel for each of `Ops`, all of which convert to its arguments.
template <class Args, class... Ops, class Kernel>
void offer_for(Device& device, Workers& workers, Kernel kernel) {
  (device.prefer<Ops>([&workers, kernel](const Ops& op) {
    const Args args(op);
    workers.scratch().clear();
    return args.geometry.layout == Layout::kChannelsLast && kernel(args, workers);
  }),
   ...);
}

/// Offers a channels-last kernel for the convolution and its transpose, each with any tail.
template <class Kernel>
void offer_convolution(Device& device, Workers& workers, Kernel kernel) {
  offer_for<ConvArgs, ops::Convolve, ops::ConvolveTransposed, ops::Fused<ops::Convolve>,
            ops::Fused<ops::ConvolveTransposed>>(device, workers, kernel);
}

template <class Kernel>
void offer_weight_gradient(Device& device, Workers& workers, Kernel kernel) {
  offer_for<GradientArgs, ops::ConvolutionWeightGradient, ops::ConvolutionGradients>(
      device, workers, kernel);
}

}  // namespace caffe::cpu
