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

template <class V, int kCount>
HWY_INLINE void activate(V (&values)[kCount], const ops::Activation& a) {
  if (!a.clips) return rectify(values, a.slope);
  unrolled<kCount>([&](int i) CAFFE_INLINE { values[i] = clamp(values[i], a.low, a.high); });
}

HWY_INLINE Vector activated(Vector x, const ops::Activation& a) {
  return a.clips ? clamp(x, a.low, a.high) : leak_unless_positive(x, x, a.slope);
}

/// The gradient before an activation whose input was x.
HWY_INLINE Vector before_activation(Vector x, Vector dy, const ops::Activation& a) {
  if (!a.clips) return leak_unless_positive(x, dy, a.slope);
  return hn::Mul(dy, hn::IfThenElseZero(hn::Eq(clamp(x, a.low, a.high), x), splat(1)));
}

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
  activate(values, s.activation);
  if (s.slopes != nullptr) {
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      const V slope = load(kTag, s.slopes + channel + i % kVectors * hn::MaxLanes(kTag));
      values[i] = leak_unless_positive(values[i], values[i], slope);
    });
  }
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
