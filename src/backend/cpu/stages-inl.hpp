// Applies Stages to vectors. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_STAGES_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_STAGES_INL_HPP
#undef CAFFE_BACKEND_CPU_STAGES_INL_HPP
#else
#define CAFFE_BACKEND_CPU_STAGES_INL_HPP
#endif

#include "backend/cpu/curves-inl.hpp"
#include "backend/cpu/stages.hpp"
#include "backend/cpu/vector-inl.hpp"
#include "ops/batch_norm.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

template <class V, int kCount>
HWY_INLINE void activate(V (&values)[kCount], const ops::Activation& a) {
  if (HWY_UNLIKELY(a.is_curve())) return apply_curve(a.curve, values);
  if (!a.clips) return rectify(values, a.slope);
  unrolled<kCount>([&](int i) CAFFE_INLINE { values[i] = clamp(values[i], a.low, a.high); });
}

/// `values` are several pixels' from `channel` on. The prologue must have all its coefficients.
template <int kCount>
HWY_INLINE void apply_prologue(const ops::Prologue& p, Vector (&values)[kCount], Index channel) {
  const Vector center = load(p.affine.center + channel);
  const Vector scale = load(p.affine.scale + channel);
  const Vector shift = load(p.affine.shift + channel);
  unrolled<kCount>([&](int i) CAFFE_INLINE {
    values[i] = hn::MulAdd(hn::Sub(values[i], center), scale, shift);
  });
  activate(values, p.activation);
}

/// This and the next two take no curve.
HWY_INLINE Vector activated(Vector x, const ops::Activation& a) {
  return a.clips ? clamp(x, a.low, a.high) : leak_unless_positive(x, x, a.slope);
}

HWY_INLINE Vector before_clip(Vector x, Vector dy, const ops::Activation& a) {
  return hn::Mul(dy,
                 hn::IfThenElseZero(hn::Eq(clamp(x, a.sloped_low, a.sloped_high), x), splat(1)));
}

/// The gradient before an activation whose input was x.
HWY_INLINE Vector before_activation(Vector x, Vector dy, const ops::Activation& a) {
  return a.clips ? before_clip(x, dy, a) : leak_unless_positive(x, dy, a.slope);
}

/// Adds the terms of kCount pixels, from `channel` on, to the two sums of NormalizedGradientSums.
/// `x(i)` and `dy(i)` are called in order. The gradient must have all its coefficients.
template <int kCount, class X, class Dy>
HWY_INLINE void add_gradient_sums(const ops::NormalizedGradient& g, Index channel, const X& x,
                                  const Dy& dy, float* sums, float* products) {
  const Vector center = load(g.affine.center + channel);
  const Vector scale = load(g.affine.scale + channel);
  const Vector shift = load(g.affine.shift + channel);
  Vector sum = splat(0);
  Vector product = splat(0);
  const auto add = [&](Vector centered, Vector gradient) CAFFE_INLINE {
    sum = hn::Add(sum, gradient);
    product = hn::MulAdd(gradient, centered, product);
  };
  const auto add_terms = [&](const auto& before) CAFFE_INLINE {
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      const Vector centered = hn::Sub(x(i), center);
      add(centered, before(hn::MulAdd(centered, scale, shift), dy(i)));
    });
  };
  const ops::Activation a = g.activation;
  if (HWY_UNLIKELY(a.is_curve())) {
    HWY_ALIGN float centered[kCount * kLanes];
    HWY_ALIGN float z[kCount * kLanes];
    HWY_ALIGN float gradients[kCount * kLanes];
    unrolled<kCount>([&](int i) CAFFE_INLINE {
      const Vector difference = hn::Sub(x(i), center);
      store(difference, centered + i * kLanes);
      store(hn::MulAdd(difference, scale, shift), z + i * kLanes);
      store(dy(i), gradients + i * kLanes);
    });
    undo_curve(a.curve, z, gradients, gradients, kCount * kLanes);
    for (Index i = 0; i < kCount * kLanes; i += kLanes)
      add(load(centered + i), load(gradients + i));
  } else if (a.clips) {
    add_terms([a](Vector z, Vector d) CAFFE_INLINE { return before_clip(z, d, a); });
  } else {
    add_terms([a](Vector z, Vector d) CAFFE_INLINE { return leak_unless_positive(z, d, a.slope); });
  }
  store(hn::Add(load(sums + channel), sum), sums + channel);
  store(hn::Add(load(products + channel), product), products + channel);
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
