// The formulas of the smooth activations, and their derivatives.
#pragma once

#include "ops/op.hpp"

namespace caffe::ops {

CAFFE_HOST_DEVICE inline float logistic(float x) { return 1 / (1 + expf(-x)); }
/// ln(1 + e^x), without overflow.
CAFFE_HOST_DEVICE inline float softplus(float x) { return max(x, 0.0F) + log1pf(expf(-fabsf(x))); }

/// The activations that multiply x by a gate, which rises from 0 to 1.
enum class Curve : std::uint8_t { kNone, kSwish, kHardSwish, kGelu, kTanhGelu, kMish };

constexpr float kInverseSqrt2 = 0.70710678F, kInverseSqrt2Pi = 0.39894228F;
/// GELU's approximation of erf(x / sqrt 2) is tanh(kGeluSlope (x + kGeluCubic x^3)).
constexpr float kGeluSlope = 2 * kInverseSqrt2Pi, kGeluCubic = 0.044715F;

CAFFE_HOST_DEVICE inline float gate(Curve curve, float x) {
  switch (curve) {  // clang-format off
    case Curve::kNone:      return 1;
    case Curve::kSwish:     return logistic(x);
    case Curve::kHardSwish: return min(max(x + 3, 0.0F), 6.0F) * (1.0F / 6);
    case Curve::kGelu:      return (1 + erff(kInverseSqrt2 * x)) / 2;
    case Curve::kTanhGelu:  return logistic(2 * kGeluSlope * x * (1 + kGeluCubic * x * x));
    case Curve::kMish:      return tanhf(softplus(x));
  }  // clang-format on
  return 0;
}

/// The derivative of x gate(x).
CAFFE_HOST_DEVICE inline float curve_slope(Curve curve, float x) {
  const float g = gate(curve, x);
  switch (curve) {  // clang-format off
    case Curve::kNone:      return 1;
    case Curve::kSwish:     return g + x * g * (1 - g);
    case Curve::kHardSwish: return fabsf(x) < 3 ? g + x * (1.0F / 6) : g;
    case Curve::kGelu:      return g + x * kInverseSqrt2Pi * expf(-x * x / 2);
    case Curve::kTanhGelu:  return g + x * g * (1 - g) * 2 * kGeluSlope * (1 + 3 * kGeluCubic * x * x);
    case Curve::kMish:      return g + x * (1 - g * g) * logistic(x);
  }  // clang-format on
  return 0;
}

}  // namespace caffe::ops
