// The simple functions of one value, with their derivatives, as one operation.
#pragma once

#include "ops/elementwise.hpp"

namespace caffe::ops {

CAFFE_HOST_DEVICE inline float sign_of(float x) {
  return (x > 0 ? 1.0F : 0.0F) - (x < 0 ? 1.0F : 0.0F);
}

struct Function {
  enum class Kind {  // clang-format off
    kAbs, kClip, kCurve, kElu, kErf, kExp, kLog, kPower, kSigmoid, kSoftplus, kStep, kSwish
  };  // clang-format on

  Kind kind;
  float a = 1, b = 0;          ///< as each case below uses them
  float scale = 1, shift = 0;  ///< the function's argument is scale x + shift
  Curve curve = Curve::kNone;

  static Function of(Curve curve) { return {Kind::kCurve, 1, 0, 1, 0, curve}; }

  CAFFE_HOST_DEVICE float value(float x) const {
    const float u = scale * x + shift;
    switch (kind) {  // clang-format off
      case Kind::kAbs:      return fabsf(u);
      case Kind::kClip:     return min(max(u, a), b);
      case Kind::kCurve:    return u * gate(curve, u);
      case Kind::kElu:      return u > 0 ? u : a * expm1f(u);
      case Kind::kErf:      return erff(u);
      case Kind::kExp:      return expf(u);
      case Kind::kLog:      return a * logf(u);
      case Kind::kPower:    return a == 1 ? u : powf(u, a);
      case Kind::kSigmoid:  return logistic(u);
      case Kind::kSoftplus: return softplus(u);
      case Kind::kStep:     return u > a ? 1 : 0;
      case Kind::kSwish:    return u * logistic(a * u);
    }  // clang-format on
    return 0;
  }

  /// The derivative with respect to u = scale x + shift.
  CAFFE_HOST_DEVICE float slope(float u) const {
    switch (kind) {  // clang-format off
      case Kind::kAbs:      return sign_of(u);
      case Kind::kClip:     return u >= a && u <= b ? 1 : 0;
      case Kind::kCurve:    return curve_slope(curve, u);
      case Kind::kElu:      return u > 0 ? 1 : a * expf(u);
      case Kind::kErf:      return 1.12837917F * expf(-u * u);
      case Kind::kExp:      return expf(u);
      case Kind::kLog:      return a / u;
      case Kind::kPower:    return a == 0 || scale == 0 ? 0 : a * powf(u, a - 1);
      case Kind::kSigmoid:  return logistic(u) * logistic(-u);
      case Kind::kSoftplus: return logistic(u);
      case Kind::kStep:     return 0;
      case Kind::kSwish:    return logistic(a * u) * (1 + a * u * logistic(-a * u));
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
