// Functions of vectors, beyond Highway's own. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_MATH_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_MATH_INL_HPP
#undef CAFFE_BACKEND_CPU_MATH_INL_HPP
#else
#define CAFFE_BACKEND_CPU_MATH_INL_HPP
#endif

#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector power = hn::Exp(kFloats, hn::Min(hn::Neg(x), splat(100)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Div(splat(1), hn::Add(splat(1), power)));
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
