// Exponentials of vectors. Highway's own drop NaNs, and are slower. It is guarded like
// vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_MATH_INL_HPP
#undef CAFFE_BACKEND_CPU_MATH_INL_HPP
#else
#define CAFFE_BACKEND_CPU_MATH_INL_HPP
#endif

#include <numbers>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

/// e^x = power (1 + rest), with the power of two that is nearest to e^x. That is 0 or infinity
/// within a factor of two of a float's limits.
struct Exponential {
  HWY_INLINE explicit Exponential(Vector x) {
    constexpr float kRounder = 0x1.8p23F + 127;  // leaves a biased exponent in the lowest bits
    x = clamp(x, -88, 89);
    const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kRounder));
    const Vector n = hn::Sub(rounded, splat(kRounder));
    power = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, rounded)));
    constexpr float kRoughLn2 = 0x1.63p-1F;  // its product with n is exact
    const Vector r = hn::NegMulAdd(n, splat(static_cast<float>(std::numbers::ln2 - kRoughLn2)),
                                   hn::NegMulAdd(n, splat(kRoughLn2), x));
    Vector series = splat(1.0F / 720);
    for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F})
      series = hn::MulAdd(series, r, splat(term));
    rest = hn::MulAdd(series, hn::Mul(r, r), r);
  }

  Vector power, rest;
};

HWY_INLINE Vector exp(Vector x) {
  const Exponential e(x);
  return hn::Mul(e.power, hn::Add(e.rest, splat(1)));
}

/// For x below 88.
HWY_INLINE Vector expm1(Vector x) {
  const Exponential e(x);
  return hn::MulAdd(e.power, e.rest, hn::Sub(e.power, splat(1)));
}

HWY_INLINE Vector sigmoid(Vector x) {
  return hn::Div(splat(1), hn::Add(splat(1), exp(hn::Neg(x))));
}

HWY_INLINE Vector tanh(Vector x) {
  const Vector e = expm1(hn::Mul(hn::Abs(x), splat(-2)));
  return hn::CopySign(hn::Div(e, hn::Add(e, splat(2))), x);
}

/// Beyond this, erf is 1 in floats.
constexpr float kErfReach = 4;

/// ln(1 - erf(t)) for t from 0 to kErfReach, as a minimax fit that gives erf to a relative 4e-8.
HWY_INLINE Vector log_erfc(Vector t) {
  Vector series = splat(-4.07031823e-05F);
  for (const float term : {3.80964949e-4F, -1.25164275e-3F, -2.05864575e-4F, 0.0193218254F,
                           -0.10281445F, -0.636616491F, -1.12837921F})
    series = hn::MulAdd(series, t, splat(term));
  return hn::Mul(series, t);
}

HWY_INLINE Vector erf(Vector x) {
  return hn::CopySign(expm1(log_erfc(clamp(hn::Abs(x), 0, kErfReach))), x);
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
