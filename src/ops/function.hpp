// The simple functions of one value, with their derivatives, as one operation.
#pragma once

#include "ops/elementwise.hpp"

namespace caffe::ops {

CAFFE_HOST_DEVICE inline float logistic(float x) { return 1 / (1 + expf(-x)); }
/// ln(1 + e^x), without overflow.
CAFFE_HOST_DEVICE inline float softplus(float x) { return max(x, 0.0F) + log1pf(expf(-fabsf(x))); }
CAFFE_HOST_DEVICE inline float sign_of(float x) {
  return (x > 0 ? 1.0F : 0.0F) - (x < 0 ? 1.0F : 0.0F);
}

CAFFE_HOST_DEVICE inline float hard_sigmoid(float x) { return min(max(x + 3, 0.0F), 6.0F) / 6; }
/// The distribution function of the standard normal distribution, and its density.
CAFFE_HOST_DEVICE inline float normal_cdf(float x) { return erfcf(-0.70710678F * x) / 2; }
CAFFE_HOST_DEVICE inline float normal_pdf(float x) { return 0.39894228F * expf(-x * x / 2); }

/// GELU's approximation of erf(x / sqrt 2) is tanh(kGeluSlope (x + kGeluCubic x^3)).
constexpr float kGeluSlope = 0.79788456F, kGeluCubic = 0.044715F;
CAFFE_HOST_DEVICE inline float tanh_gelu_gate(float x) {
  return logistic(2 * kGeluSlope * x * (1 + kGeluCubic * x * x));
}
CAFFE_HOST_DEVICE inline float tanh_gelu_slope(float x) {
  const float gate = tanh_gelu_gate(x);
  return gate + gate * (1 - gate) * 2 * kGeluSlope * x * (1 + 3 * kGeluCubic * x * x);
}
CAFFE_HOST_DEVICE inline float mish_slope(float x) {
  const float gate = tanhf(softplus(x));
  return gate + x * (1 - gate * gate) * logistic(x);
}

struct Function {
  enum class Kind {  // clang-format off
    kAbs, kClip, kElu, kErf, kExp, kGelu, kHardSwish, kLog, kMish, kPower, kSigmoid, kSoftplus,
    kStep, kSwish, kTanhGelu
  };  // clang-format on

  Kind kind;
  float a = 1, b = 0;          ///< as each case below uses them
  float scale = 1, shift = 0;  ///< the function's argument is scale x + shift

  CAFFE_HOST_DEVICE float value(float x) const {
    const float u = scale * x + shift;
    switch (kind) {  // clang-format off
      case Kind::kAbs:       return fabsf(u);
      case Kind::kClip:      return min(max(u, a), b);
      case Kind::kElu:       return u > 0 ? u : a * expm1f(u);
      case Kind::kErf:       return erff(u);
      case Kind::kExp:       return expf(u);
      case Kind::kGelu:      return u * normal_cdf(u);
      case Kind::kHardSwish: return u * hard_sigmoid(u);
      case Kind::kLog:       return a * logf(u);
      case Kind::kMish:      return u * tanhf(softplus(u));
      case Kind::kPower:     return a == 1 ? u : powf(u, a);
      case Kind::kSigmoid:   return logistic(u);
      case Kind::kSoftplus:  return softplus(u);
      case Kind::kStep:      return u > a ? 1 : 0;
      case Kind::kSwish:     return u * logistic(a * u);
      case Kind::kTanhGelu:  return u * tanh_gelu_gate(u);
    }  // clang-format on
    return 0;
  }

  /// The derivative with respect to u = scale x + shift.
  CAFFE_HOST_DEVICE float slope(float u) const {
    switch (kind) {  // clang-format off
      case Kind::kAbs:       return sign_of(u);
      case Kind::kClip:      return u >= a && u <= b ? 1 : 0;
      case Kind::kElu:       return u > 0 ? 1 : a * expf(u);
      case Kind::kErf:       return 1.12837917F * expf(-u * u);
      case Kind::kExp:       return expf(u);
      case Kind::kGelu:      return normal_cdf(u) + u * normal_pdf(u);
      case Kind::kHardSwish: return u <= -3 ? 0 : u >= 3 ? 1 : u / 3 + 0.5F;
      case Kind::kLog:       return a / u;
      case Kind::kMish:      return mish_slope(u);
      case Kind::kPower:     return a == 0 || scale == 0 ? 0 : a * powf(u, a - 1);
      case Kind::kSigmoid:   return logistic(u) * logistic(-u);
      case Kind::kSoftplus:  return logistic(u);
      case Kind::kStep:      return 0;
      case Kind::kSwish:     return logistic(a * u) * (1 + a * u * logistic(-a * u));
      case Kind::kTanhGelu:  return tanh_gelu_slope(u);
    }  // clang-format on
    return 0;
  }
};

struct ApplyFunction : Elementwise<ApplyFunction> {
  Index count;
  Function f;
  ConstFloats x;
  Floats y;
  CAFFE_HOST_DEVICE void operator()(Index i) const { y[i] = f.value(x[i]); }
};

struct FunctionBackward : Elementwise<FunctionBackward> {
  Index count;
  Function f;
  ConstFloats x;
  ConstFloats dy;
  Floats dx;
  CAFFE_HOST_DEVICE void operator()(Index i) const {
    dx[i] = dy[i] * f.scale * f.slope(f.scale * x[i] + f.shift);
  }
};

}  // namespace caffe::ops
