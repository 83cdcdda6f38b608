// The vector type of the instruction set being compiled. Highway includes each kernel file once
// for every set, and this guard flips along with it.
#if defined(CAFFE_BACKEND_CPU_VECTOR_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#undef CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#else
#define CAFFE_BACKEND_CPU_VECTOR_INL_HPP
#endif

#include <hwy/highway.h>

#include <type_traits>
#include <utility>

#include "core/host_device.hpp"

// For a lambda in an innermost loop.
#define CAFFE_INLINE __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Integers = hn::RebindToSigned<Floats>;
constexpr Floats kFloats;
constexpr Integers kIntegers;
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

// A processor's own prefetching stops at the end of each page, so ask for the next one.
constexpr Index kPageFloats = 1024;
HWY_INLINE void prefetch_next_page(const float* at) { __builtin_prefetch(at + kPageFloats, 0, 2); }
/// A load from an array that is read in order.
HWY_INLINE Vector stream(const float* from, Index ahead = kPageFloats) {
  __builtin_prefetch(from + ahead, 0, 2);
  return load(from);
}

HWY_INLINE Vector splat(float value) { return hn::Set(kFloats, value); }

/// Stores the first `count` lanes, or all of them, and touches nothing beyond.
template <class Tag>
HWY_INLINE void store(Tag tag, hn::Vec<Tag> value, hn::TFromD<Tag>* to, Index count) {
  constexpr auto kAll = static_cast<Index>(hn::MaxLanes(Tag{}));
  if (HWY_LIKELY(count >= kAll)) return hn::StoreU(value, tag, to);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  hn::BlendedStore(value, hn::FirstN(tag, count), tag, to);
#elif HWY_TARGET != HWY_SCALAR
  // By halves: AVX2's masked store is very slow on AMD, and other sets have none.
  if constexpr (kAll > 1) {
    constexpr hn::Half<Tag> kHalf;
    auto rest = hn::LowerHalf(kHalf, value);
    if (count >= kAll / 2) {
      hn::StoreU(rest, kHalf, to);
      rest = hn::UpperHalf(kHalf, value);
      to += kAll / 2;
      count -= kAll / 2;
    }
    store(kHalf, rest, to, count);
  }
#endif
}

HWY_INLINE void store(Vector value, float* to, Index count = kLanes) {
  store(kFloats, value, to, count);
}

template <class V>
HWY_INLINE V leak_unless_positive(V sign, V value, V slope) {
  return hn::IfThenElse(hn::Gt(sign, hn::Zero(hn::DFromV<V>())), value, hn::Mul(value, slope));
}
template <class V>
HWY_INLINE V leak_unless_positive(V sign, V value, float slope) {
  return leak_unless_positive(sign, value, hn::Set(hn::DFromV<V>(), slope));
}

/// `challenger` where it is greater, and otherwise `holder`, also if either is NaN.
template <class V>
HWY_INLINE V greater(V challenger, V holder) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Max(challenger, holder);
#else
  return hn::IfThenElse(hn::Gt(challenger, holder), challenger, holder);
#endif
}

/// x limited to [low, high]. It passes NaNs on.
template <class V>
HWY_INLINE V clamp(V x, float low, float high) {
  constexpr hn::DFromV<V> kTag;
  x = greater(hn::Set(kTag, low), x);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
  return hn::Min(hn::Set(kTag, high), x);
#else
  return hn::IfThenElse(hn::Gt(x, hn::Set(kTag, high)), hn::Set(kTag, high), x);
#endif
}

/// Calls `body(i)` for i in [0, kCount), unrolled so that arrays of vectors stay in registers.
template <int kCount, class Body>
HWY_INLINE void unrolled(const Body& body) {
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) body(i);
}

/// to[i...] = value(i), a few vectors at a time, so that their instructions interleave.
template <class Value>
HWY_INLINE void store_all(float* to, Index count, const Value& value) {
  constexpr int kBlock = 4;
  Index i = 0;
  for (; i + kBlock * kLanes <= count; i += kBlock * kLanes) {
    Vector values[kBlock];
    unrolled<kBlock>([&](int v) CAFFE_INLINE { values[v] = value(i + v * kLanes); });
    unrolled<kBlock>([&](int v) CAFFE_INLINE { store(values[v], to + i + v * kLanes); });
  }
  for (; i < count; i += kLanes) store(value(i), to + i, count - i);
}

/// A leaky ReLU on each vector, which passes NaNs on.
template <class V, int kCount>
HWY_INLINE void rectify(V (&values)[kCount], float slope) {
  if (slope == 0) {
    unrolled<kCount>(
        [&](int i) CAFFE_INLINE { values[i] = greater(hn::Zero(hn::DFromV<V>()), values[i]); });
  } else if (slope != 1) {
    unrolled<kCount>(
        [&](int i) CAFFE_INLINE { values[i] = leak_unless_positive(values[i], values[i], slope); });
  }
}

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

/// Calls `visit(Constant<size>, first)` for blocks that cover [first, end). Their size is kLargest,
/// and is halved for what is left over.
template <int kLargest, class Visit>
HWY_INLINE void for_blocks(Index first, Index end, const Visit& visit) {
  for (; first + kLargest <= end; first += kLargest) visit(Constant<kLargest>(), first);
  if constexpr (kLargest > 1) for_blocks<(kLargest + 1) / 2>(first, end, visit);
}

/// Likewise for [0, count), with the last two blocks of nearly equal size so that neither is tiny.
template <int kLargest, class Visit>
HWY_INLINE void for_even_blocks(Index count, const Visit& visit) {
  for (Index first = 0, left = count; left > 0;) {
    const Index size = left <= kLargest ? left : left < Index{2} * kLargest ? left / 2 : kLargest;
    [&]<int... kLess>(std::integer_sequence<int, kLess...>) {
      ((size == kLess + 1 ? visit(Constant<kLess + 1>(), first) : void()), ...);
    }
    (std::make_integer_sequence<int, kLargest>());
    first += size;
    left -= size;
  }
}

/// Stores the first `count` lanes of each vector at `place(i)`.
template <int kCount, class Place>
HWY_INLINE void store_each(const Vector (&values)[kCount], const Place& place, Index count) {
  if (HWY_LIKELY(count >= kLanes))
    return unrolled<kCount>([&](int i) CAFFE_INLINE { store(values[i], place(i)); });
  unrolled<kCount>([&](int i) CAFFE_INLINE { store(values[i], place(i), count); });
}

/// Hides where a value came from. GCC would otherwise take addresses apart and recompute them in
/// the innermost loop, from parts that no longer fit in registers.
template <class T>
HWY_INLINE T hide_from_optimizer(T value) {
  asm("" : "+r"(value));
  return value;
}

/// Stands in for `first + i * step`, from a single register. It must be called once for each i, in
/// order.
template <class T>
class Walk {
 public:
  HWY_INLINE Walk(T* first, Index step) : next_(hide_from_optimizer(first)), step_(step) {}
  HWY_INLINE T* operator()(int /*i*/) const {
    return std::exchange(next_, hide_from_optimizer(next_ + step_));
  }

 private:
  mutable T* next_;
  Index step_;
};

/// Prefetches kCount vectors' worth of consecutive floats.
template <int kCount>
HWY_INLINE void prefetch_vectors(const float* first) {
  for (Index i = 0; i < kCount * kLanes; i += 16) __builtin_prefetch(first + i, 0, 2);
}

/// sum += a b, in the register of `sum`. Given the choice among x86's three forms of the
/// instruction, GCC shuffles a tile's sums between registers until some spill, at half the speed.
template <class V>
HWY_INLINE void accumulate(V& sum, V a, V b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(__clang__)
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(a.raw), "v"(b.raw));
  sum.raw = raw;
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// The same, for an operand that is used only once, and so needs no register.
HWY_INLINE void accumulate(Vector& sum, Vector a, const float* b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
  auto raw = sum.raw;
  asm volatile("vfmadd231ps %2, %1, %0"
               : "+v"(raw)
               : "v"(a.raw), "m"(*reinterpret_cast<const float(*)[kLanes]>(b)));
  sum.raw = raw;
#else
  accumulate(sum, a, load(b));
#endif
}

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
