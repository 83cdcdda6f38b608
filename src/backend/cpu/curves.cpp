// The formulas of ops/curves.hpp, on arrays.
#include "ops/curves.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/curves.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/curves-inl.hpp"
#include "backend/cpu/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {
namespace {

using ops::Curve;

struct Gate {
  Vector value, slope;
};

HWY_INLINE Gate logistic_gate(Vector argument, Vector argument_slope) {
  const Vector g = sigmoid(argument);
  return {g, hn::Mul(hn::NegMulAdd(g, g, g), argument_slope)};
}

template <Curve kCurve>
HWY_INLINE Gate gate(Vector x) {
  if constexpr (kCurve == Curve::kSwish) {
    return logistic_gate(x, splat(1));
  } else if constexpr (kCurve == Curve::kHardSwish) {
    return {hn::Mul(clamp(hn::Add(x, splat(3)), 0, 6), splat(1.0F / 6)),
            hn::IfThenElseZero(hn::Lt(hn::Abs(x), splat(3)), splat(1.0F / 6))};
  } else if constexpr (kCurve == Curve::kGelu) {
    const Vector t = hn::Mul(hn::Abs(x), splat(ops::kInverseSqrt2));
    const Vector tail =
        hn::IfThenZeroElse(hn::Gt(t, splat(kErfReach)), hn::Mul(exp(log_erfc(t)), splat(0.5F)));
    return {hn::IfThenElse(hn::Gt(x, splat(0)), hn::Sub(splat(1), tail), tail),
            hn::Mul(exp(hn::Neg(hn::Mul(t, t))), splat(ops::kInverseSqrt2Pi))};
  } else if constexpr (kCurve == Curve::kTanhGelu) {
    const auto series = [square = hn::Mul(x, x)](float times) CAFFE_INLINE {
      return hn::MulAdd(square, splat(times * 2 * ops::kGeluSlope * ops::kGeluCubic),
                        splat(2 * ops::kGeluSlope));
    };
    return logistic_gate(hn::Mul(x, series(1)), series(3));
  } else {
    // With e = e^x and n = e (e + 2), tanh(ln(1 + e)) = n / (n + 2), which is 1 long before x
    // is 40.
    const Vector e = exp(clamp(x, -INFINITY, 40));
    const Vector n = hn::Mul(e, hn::Add(e, splat(2)));
    const Vector r = hn::Div(splat(1), hn::Add(n, splat(2)));
    return {hn::Mul(n, r), hn::Mul(hn::Mul(hn::Sub(n, e), r), hn::Mul(r, splat(4)))};
  }
}

template <class Use>
HWY_INLINE void with_constant(Curve curve, const Use& use) {
  switch (curve) {  // clang-format off
    case Curve::kNone:      return;
    case Curve::kSwish:     return use(std::integral_constant<Curve, Curve::kSwish>());
    case Curve::kHardSwish: return use(std::integral_constant<Curve, Curve::kHardSwish>());
    case Curve::kGelu:      return use(std::integral_constant<Curve, Curve::kGelu>());
    case Curve::kTanhGelu:  return use(std::integral_constant<Curve, Curve::kTanhGelu>());
    case Curve::kMish:      return use(std::integral_constant<Curve, Curve::kMish>());
  }  // clang-format on
}

}  // namespace

void apply_curve(Curve curve, const float* x, float* y, Index count) {
  with_constant(curve, [=](auto known) CAFFE_INLINE {
    store_all(y, count, [=](Index i) CAFFE_INLINE {
      const Vector u = stream(x + i);
      return hn::Mul(u, gate<decltype(known)::value>(u).value);
    });
  });
}

void undo_curve(Curve curve, const float* x, const float* dy, float* dx, Index count) {
  with_constant(curve, [=](auto known) CAFFE_INLINE {
    store_all(dx, count, [=](Index i) CAFFE_INLINE {
      const Vector u = stream(x + i);
      const Gate g = gate<decltype(known)::value>(u);
      return hn::Mul(stream(dy + i), hn::MulAdd(u, g.slope, g.value));
    });
  });
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
