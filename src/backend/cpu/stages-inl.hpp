// Applies Stages to vectors. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_STAGES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_STAGES_INL_HPP
#undef CAFFE_BACKEND_CPU_STAGES_INL_HPP
#else
#define CAFFE_BACKEND_CPU_STAGES_INL_HPP
#endif

#include "backend/cpu/stages.hpp"
#include "backend/cpu/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

/// `offset(i)` is where vector i lies in the gradient.
template <class V, int kCount, class Offset>
HWY_INLINE void apply_tail(const ops::GradientTail& tail, V (&values)[kCount],
                           const Offset& offset) {
  constexpr hn::DFromV<V> kTag;
  if (tail.addend != nullptr) {
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      values[i] = hn::Add(values[i], load(kTag, tail.addend + offset(i)));
    });
  }
  if (tail.sign != nullptr) {
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      values[i] = leak_unless_positive(load(kTag, tail.sign + offset(i)), values[i], tail.slope);
    });
  }
}

HWY_INLINE Vector with_tail(const ops::GradientTail& tail, Vector gradient, Index offset) {
  Vector values[] = {gradient};
  apply_tail(tail, values, [offset](int /*only*/) { return offset; });
  return values[0];
}

/// `values` holds kVectors neighbouring vectors, from `channel` on, for each of several pixels.
/// `place(i)` is where vector i belongs in the target.
template <int kVectors, class V, int kCount, class Place>
HWY_INLINE void apply_stages(const Stages& s, V (&values)[kCount], Index channel,
                             const Place& place) {
  constexpr hn::DFromV<V> kTag;
  if (s.scale != nullptr) {
    unrolled<kVectors>([&](int v) CAFFE_INLINE {
      const Index c = channel + v * static_cast<Index>(hn::MaxLanes(kTag));
      const V scale = load(kTag, s.scale + c);
      const V shift = load(kTag, s.shift + c);
      unrolled<kCount / kVectors>([&](int pixel) CAFFE_INLINE {
        V& value = values[pixel * kVectors + v];
        value = hn::MulAdd(value, scale, shift);
      });
    });
  }
  rectify(values, s.slope);
  const auto offset = [&](int i) CAFFE_INLINE { return place(i) - s.target; };
  if (s.residual != nullptr) {
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      values[i] = hn::Add(values[i], load(kTag, s.residual + offset(i)));
    });
    rectify(values, s.sum_slope);
  }
  apply_tail(s.gradient, values, offset);
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
