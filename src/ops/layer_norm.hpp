// Layer normalization: y = gamma x^ + beta along an axis, where x^ has a mean of 0 and a variance
// of 1 along that axis. To BatchNorm's operations, each position is a channel.
#pragma once

#include "ops/batch_norm.hpp"
#include "ops/function.hpp"

namespace caffe::ops {

/// x, with the statistics of each of its positions.
struct Standardized {
  AxisView view;
  ConstFloats x;
  float* mean;
  float* inverse_deviation;

  CAFFE_HOST_DEVICE ChannelView by_position() const {
    if (view.inner == 1) return {1, view.outer, view.size};
    return {{view.size, view.inner, 1}, view.outer};
  }
  CAFFE_HOST_DEVICE Affine affine() const { return {mean, inverse_deviation}; }
};

/// Stores the statistics too. gamma and beta are optional, together.
struct LayerNorm : Composite {
  Standardized input;
  float eps;
  const float* gamma;
  const float* beta;
  Floats y;

  template <class Device>
  void expand(Device& device) const {
    const ChannelView positions = input.by_position();
    float* inverse = input.inverse_deviation;  // holds the variance at first
    device.run(ChannelMoments{{}, positions, input.x, input.mean, inverse});
    device.run(ApplyFunction{
        {}, positions.channels(), {Function::Kind::kPower, -0.5F, 0, 1, eps}, inverse, inverse});
    device.run(ChannelAffine{positions, input.x, input.affine(), y});
    if (gamma != nullptr) device.run(ChannelAffine{input.view, y, {nullptr, gamma, beta}, y});
  }
};

/// Adds to whichever of the two gradients is wanted.
struct LayerNormParameterGradients : Reduction<SumPair> {
  Standardized input;
  ConstFloats dy;
  float* dgamma;
  float* dbeta;

  bool wanted() const { return dgamma != nullptr || dbeta != nullptr; }
  CAFFE_HOST_DEVICE Index segments() const { return input.view.size; }
  CAFFE_HOST_DEVICE Index length() const { return input.view.positions(); }
  CAFFE_HOST_DEVICE SumPair term(Index c, Index position) const {
    const Index i = input.view.offset(position, c);
    return {dy[i] * input.affine()(input.x[i], position), dy[i]};
  }
  CAFFE_HOST_DEVICE void finish(Index c, const SumPair& total) const {
    if (dgamma != nullptr) dgamma[c] += static_cast<float>(total.first);
    if (dbeta != nullptr) dbeta[c] += static_cast<float>(total.second);
  }
};

/// All the gradients. dx is optional, and may be dy.
struct LayerNormBackward : Composite {
  LayerNormParameterGradients parameters;
  const float* gamma;
  float* sums;  ///< working space, for two values at each position
  Floats dx;

  template <class Device>
  void expand(Device& device) const {
    if (parameters.wanted()) device.run(parameters);
    if (dx == nullptr) return;
    const Standardized& input = parameters.input;
    const ChannelView positions = input.by_position();
    const NormalizedGradient gradient{input.x, dx, input.affine(), {}, input.inverse_deviation};
    float* trends = sums + positions.channels();
    device.run(ChannelAffine{input.view, parameters.dy, {nullptr, gamma}, dx});
    device.run(NormalizedGradientSums{{}, positions, gradient, sums, trends});
    device.run(BatchNormBackward{positions, gradient, sums, trends,
                                 1 / static_cast<float>(input.view.size), dx});
  }
};

}  // namespace caffe::ops
