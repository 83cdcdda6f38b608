// The vector type of the instruction set being compiled. Highway includes each kernel file once
// for every set, and this guard flips along with it.
#if defined(CAFFE_BACKEND_CPU_VECTOR_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#undef CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#else
#define CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#endif

#include <hwy/highway.h>

#include <cstring>

#include "core/host_device.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr Index kLanes = hn::MaxLanes(kFloats);

#ifdef __SANITIZE_ADDRESS__
template <class Tag>
[[gnu::no_sanitize_address]] HWY_NOINLINE hn::Vec<Tag> load_unchecked(Tag tag,
                                                                      const hn::TFromD<Tag>* from) {
  return hn::LoadU(tag, from);
}
#endif

/// May read past the end of an array: see allocate_aligned. So AddressSanitizer checks only that
/// the vector starts within the array.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load(Tag tag, const hn::TFromD<Tag>* from) {
#ifdef __SANITIZE_ADDRESS__
  [[maybe_unused]] const volatile auto first = *from;
  return load_unchecked(tag, from);
#else
  return hn::LoadU(tag, from);
#endif
}

HWY_INLINE Vector load(const float* from) { return load(kFloats, from); }
HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// Stores the first `count` lanes, or all of them, and touches nothing beyond.
template <class Tag>
HWY_INLINE void store(Tag tag, hn::Vec<Tag> value, hn::TFromD<Tag>* to, Index count) {
  if (HWY_LIKELY(count >= static_cast<Index>(hn::MaxLanes(tag)))) {
    hn::StoreU(value, tag, to);
    return;
  }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
#else  // where BlendedStore rewrites the other lanes, which another thread may own
  hn::TFromD<Tag> lanes[kLanes];
  hn::StoreU(value, tag, lanes);
  std::memcpy(to, lanes, count * sizeof(*to));
#endif
}

HWY_INLINE void store(Vector value, float* to, Index count = kLanes) {
  store(kFloats, value, to, count);
}

HWY_INLINE Vector leak_unless_positive(Vector sign, Vector value, float slope) {
  return hn::IfThenElse(hn::Gt(sign, splat(0)), value, hn::Mul(value, splat(slope)));
}

/// Calls `body(i, j, lanes)` for the vectors of [begin, end), where j counts within a period.
template <class Body>
HWY_INLINE void sweep_periods(Index begin, Index end, Index period, const Body& body) {
  Index i = begin;
  for (; i + period <= end; i += period) {
    for (Index j = 0; j < period; j += kLanes) body(i + j, j, kLanes);
  }
  for (Index j = 0; i + j < end; j += kLanes) body(i + j, j, end - i - j);
}

/// Hides where a value came from. GCC would otherwise take addresses apart and recompute them in
/// the innermost loop, from parts that no longer fit in registers.
template <class T>
HWY_INLINE T hide_from_optimizer(T value) {
  asm("" : "+r"(value));
  return value;
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
