// The formulas of ops/curves.hpp, on vectors. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_CURVES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_CURVES_INL_HPP
#undef CAFFE_BACKEND_CPU_CURVES_INL_HPP
#else
#define CAFFE_BACKEND_CPU_CURVES_INL_HPP
#endif

#include "backend/cpu/vector-inl.hpp"
#include "ops/curves.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

/// These two are compiled once, in curves.cpp. Inline, they would multiply the size and the build
/// time of the unrolled kernels that call them. An output may be an input.
void apply_curve(ops::Curve curve, const float* x, float* y, Index count);
void undo_curve(ops::Curve curve, const float* x, const float* dy, float* dx, Index count);

/// Works on a copy in memory, so that the values stay in registers on paths that do not come here.
template <class V, int kCount>
HWY_INLINE void apply_curve(ops::Curve curve, V (&values)[kCount]) {
  constexpr hn::DFromV<V> kTag;
  constexpr Index kStep = hn::MaxLanes(kTag);
  HWY_ALIGN float copy[round_up(kCount * kStep, kLanes)];
  unrolled<kCount>([&](int i) CAFFE_INLINE { hn::Store(values[i], kTag, copy + i * kStep); });
  apply_curve(curve, copy, copy, kCount * kStep);
  unrolled<kCount>([&](int i) CAFFE_INLINE { values[i] = hn::Load(kTag, copy + i * kStep); });
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
