#pragma once

#include "layers/activation/function_layer.hpp"
#include "layers/fusion.hpp"

namespace caffe {

/// The base of the activations that are an ops::Curve, which a convolution or BatchNorm can fuse.
class CurveLayer : public FunctionLayer, public Fusable {
 public:
  using Curve = ops::Curve;

  using FunctionLayer::FunctionLayer;
  explicit CurveLayer(Curve curve) : FunctionLayer(ops::Function::of(curve)) {}

  std::optional<Epilogue> as_epilogue(Shapes /*bottoms*/) const override {
    if (function().kind != Kind::kCurve) return std::nullopt;
    return Epilogue{.activation = ops::Activation{.curve = function().curve}};
  }
};

}  // namespace caffe
