// Convolutions together with the work around them, which a tuned kernel does while the values are
// in its registers or its cache.
#pragma once

#include <optional>

#include "ops/batch_norm.hpp"
#include "ops/convolution.hpp"
#include "ops/copy.hpp"

namespace caffe::ops {

/// Operations on a convolution's result, each optional, in this order. The first two work in place.
struct ConvolutionTail {
  std::optional<ChannelAffine> affine;
  std::optional<FinishGradient> gradient;
  std::optional<ChannelMoments> moments;
  std::optional<NormalizedGradientSums> gradient_sums;
  /// Copies [pixel][channel] into a wider image, which is then the only place where the result is
  /// needed. It goes with no other operation than an affine one without a residual.
  std::optional<StridedCopy> placement;

  bool empty() const { return !affine && !gradient && !moments && !gradient_sums && !placement; }

  template <class Device>
  void run(Device& device) const {
    if (affine) device.run(*affine);
    if (gradient) device.run(*gradient);
    if (moments) device.run(*moments);
    if (gradient_sums) device.run(*gradient_sums);
    if (placement) device.run(*placement);
  }
};

template <class Convolution>
struct Fused : Composite {
  Convolution convolve;
  ConvolutionTail tail;

  template <class Device>
  void expand(Device& device) const {
    device.run(convolve);
    tail.run(device);
  }
  /// Runs the plain operation if there is no tail.
  template <class Device>
  void run(Device& device) const {
    tail.empty() ? device.run(convolve) : device.run(*this);
  }
};

/// The gradients of the weights and of the bias, which both read dy.
struct ConvolutionGradients : Composite {
  ConvolutionWeightGradient weights;
  ChannelSum bias;

  template <class Device>
  void expand(Device& device) const {
    device.run(bias);
    device.run(weights);
  }
};

/// All the gradients of a convolution. The tail has only a gradient's operations.
struct ConvolutionBackward : Composite {
  ConvolutionWeightGradient weights;
  std::optional<ChannelSum> bias;
  Fused<ConvolveTransposed> data;

  template <class Device>
  void expand(Device& device) const {
    bias ? device.run(ConvolutionGradients{{}, weights, *bias}) : device.run(weights);
    data.run(device);
  }
};

}  // namespace caffe::ops
