// Depthwise filters that are 3 or 5 wide, which are most of them, with the taps of a row unrolled.
// Each source pixel is loaded once for all of those. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_DEPTHWISE_STENCIL_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_DEPTHWISE_STENCIL_INL_HPP
#undef CAFFE_BACKEND_CPU_DEPTHWISE_STENCIL_INL_HPP
#else
#define CAFFE_BACKEND_CPU_DEPTHWISE_STENCIL_INL_HPP
#endif

#include <span>

#include "backend/cpu/vector-inl.hpp"
#include "ops/convolution.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE {

constexpr Index kTallestStencil = 7;
/// The pixels of a block: their sums, as many source pixels and a tap fit in 16 registers.
constexpr int kStencilPixels = 7;

inline bool suits_stencil(const ops::ConvolutionGeometry& g) {
  const ops::Window& w = g.columns;
  return g.group_inputs() == 1 && g.group_outputs() == 1 && g.rows.kernel <= kTallestStencil &&
         (w.kernel == 3 || w.kernel == 5) && w.dilation == 1 && w.stride <= 2 &&
         w.pad <= w.kernel / 2;
}

/// Returns `choose(Constant<taps>, Constant<stride>)` for a window that suits.
template <class Choose>
auto for_stencil(const ops::Window& w, const Choose& choose) {
  const auto with_stride = [&](auto taps) {
    return w.stride == 1 ? choose(taps, Constant<1>()) : choose(taps, Constant<2>());
  };
  return w.kernel == 3 ? with_stride(Constant<3>()) : with_stride(Constant<5>());
}

/// A source row that reaches the target's row, and where its taps start among a vector's.
struct StencilRow {
  const float* source;
  Index taps;
};

/// A block of kPixels in a target row, and the span of source pixels that it reads. A transposed
/// one needs a padding of half the filter, and starts at a multiple of the stride.
template <int kTaps, int kStride, int kPixels, bool kTransposed>
class Stencil {
 public:
  HWY_INLINE Stencil(Index first, Index pad, Index source_columns, Index channels)
      : left_(kTransposed ? first / kStride - kHalf / kStride : first * kStride - pad),
        source_columns_(source_columns),
        channels_(channels) {}

  /// Adds one row's terms to the block's sums. Tap by tap, no multiplication waits for another.
  HWY_INLINE void convolve(const float* row, const float* taps, Vector (&sums)[kPixels]) const {
    const Span span(*this, row);
    Vector values[kSpan];
    bool loaded[kSpan] = {};
    unrolled<kTaps>([&](int step) CAFFE_INLINE {
      const int k = tap_at(step);
      const Vector tap = load(taps + k * kLanes);
      unrolled<kPixels>([&](int i) CAFFE_INLINE {
        const int j = source_of(i, k);
        if (j < 0) return;
        if (!std::exchange(loaded[j], true)) values[j] = span[j];
        accumulate(sums[i], values[j], tap);
      });
    });
  }

  /// Adds the products of the block's values and one row's to that row's sums for each tap.
  HWY_INLINE void correlate(const float* row, const Vector (&block)[kPixels], float* sums) const {
    constexpr int kChains = kTaps < 4 && kStride == 1 ? 2 : 1;  // to hide the latency
    const Span span(*this, row);
    Vector taps[kChains][kTaps];
    unrolled<kChains * kTaps>([&](int k) CAFFE_INLINE {
      taps[k / kTaps][k % kTaps] = k < kTaps ? load(sums + k * kLanes) : splat(0);
    });
    unrolled<kSpan>([&](int j) CAFFE_INLINE {
      const Vector value = span[j];
      unrolled<kTaps>([&](int k) CAFFE_INLINE {
        unrolled<kPixels>([&](int i) CAFFE_INLINE {
          if (source_of(i, k) == j) accumulate(taps[j % kChains][k], block[i], value);
        });
      });
    });
    unrolled<kTaps>([&](int k) CAFFE_INLINE {
      store(kChains > 1 ? hn::Add(taps[0][k], taps[kChains - 1][k]) : taps[0][k],
            sums + k * kLanes);
    });
  }

 private:
  static constexpr int kHalf = kTaps / 2;
  static constexpr int kSpan = kTransposed ? (kPixels - 1 + kHalf) / kStride + kHalf / kStride + 1
                                           : (kPixels - 1) * kStride + kTaps;

  // Which pixel of the span reaches pixel i through tap k; -1 if none does.
  static constexpr int source_of(int i, int k) {
    if (!kTransposed) return i * kStride + k;
    const int reach = i + kHalf - k + kHalf / kStride * kStride;
    return reach >= 0 && reach % kStride == 0 ? reach / kStride : -1;
  }
  // Taps that share source pixels follow each other.
  static constexpr int tap_at(int step) {
    return kStride == 1 ? step : step <= kHalf ? 2 * step : 2 * (step - kHalf) - 1;
  }

  // One vector of channels of a row's span. Only the ends of it can be padding.
  struct Span {
    HWY_INLINE Span(const Stencil& s, const float* row)
        : step(hide_from_optimizer(s.channels_)),
          first(hide_from_optimizer(row + s.left_ * step)),
          begin(-s.left_),
          end(s.source_columns_ - s.left_) {}
    HWY_INLINE Vector operator[](int j) const {
      if ((j < kHalf && j < begin) || (j >= kSpan - kHalf && j >= end)) return splat(0);
      return load(first + j * step);
    }

    Index step;
    const float* first;
    Index begin, end;
  };

  Index left_, source_columns_, channels_;
};

}  // namespace caffe::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
