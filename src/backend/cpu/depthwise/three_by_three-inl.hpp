// Depthwise 3x3 filters, which are most of them, with the taps unrolled. Each source pixel is
// loaded once for all the taps of its row. It is guarded like vector-inl.hpp.
#if defined(CAFFE_BACKEND_CPU_DEPTHWISE_THREE_BY_THREE_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef CAFFE_BACKEND_CPU_DEPTHWISE_THREE_BY_THREE_INL_HPP
#undef CAFFE_BACKEND_CPU_DEPTHWISE_THREE_BY_THREE_INL_HPP
#else
#define CAFFE_BACKEND_CPU_DEPTHWISE_THREE_BY_THREE_INL_HPP
#endif

#include "backend/cpu/conv_args.hpp"
#include "backend/cpu/prefetcher.hpp"
#include "backend/cpu/stages-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace caffe::cpu::HWY_NAMESPACE::three_by_three {

constexpr int kBlock = 7;

/// A transpose with stride 1 is the convolution with the filter rotated, and this padding.
inline Index padding(const ConvArgs& args, const ops::Window& w) {
  return args.transposed ? 2 - w.pad : w.pad;
}

inline bool suits(const ConvArgs& args) {
  const auto plain = [&](const ops::Window& w) {
    return w.kernel == 3 && w.dilation == 1 && w.stride <= (args.transposed ? 1 : 2) &&
           padding(args, w) >= 0 && padding(args, w) <= 1;
  };
  return args.geometry.group_inputs() == 1 && plain(args.geometry.rows) &&
         plain(args.geometry.columns);
}

/// One row of the target, and the three source rows that it reads.
struct Row {
  const float* sources[3];
  const float* weights;
  float* target;
  Index channels, source_columns, pad;
  const Stages& stages;
  Prefetcher& prefetcher;
};

template <int kStride, int kPixels>
HWY_NOINLINE void convolve_block(const Row& row, Index first) {
  constexpr int kSpan = (kPixels - 1) * kStride + 3;
  const Index channels = row.channels;
  const Index left = first * kStride - row.pad;
  const bool has_left = left >= 0;
  const bool has_right = left + kSpan <= row.source_columns;
  const float* weights = row.weights;
  for (Index c = 0; c < channels; c += kLanes, weights += 9 * kLanes) {
    row.prefetcher.step();
    Vector sums[kPixels];
    unrolled<kPixels>([&](int i) CAFFE_INLINE { sums[i] = splat(0); });
    unrolled<3>([&](int r) CAFFE_INLINE {
      Vector taps[3];
      unrolled<3>([&](int k) CAFFE_INLINE { taps[k] = load(weights + (3 * r + k) * kLanes); });
      const float* x = row.sources[r] + (left + 1) * channels + c;
      const auto use = [&](int j, const float* from) CAFFE_INLINE {
        const Vector value = load(from);
        unrolled<3>([&](int k) CAFFE_INLINE {
          if (j >= k && (j - k) % kStride == 0 && (j - k) / kStride < kPixels)
            accumulate(sums[(j - k) / kStride], value, taps[k]);
        });
      };
      if (has_left) use(0, x - channels);
      unrolled<kSpan - 2>([&](int j) CAFFE_INLINE {
        use(j + 1, x);
        x = hide_from_optimizer(x + channels);
      });
      if (has_right) use(kSpan - 1, x);
    });
    float* corner = hide_from_optimizer(row.target + first * channels + c);
    const Index step = hide_from_optimizer(channels);
    const auto place = [&](int i) CAFFE_INLINE { return corner + i * step; };
    apply_stages<1>(row.stages, sums, c, place);
    store_each(sums, place, channels - c);
  }
}

template <int kStride>
void convolve_row(const Row& row, Index columns) {
  for_even_blocks<kBlock>(
      columns, [&](auto size, Index first) { convolve_block<kStride, size>(row, first); });
}

}  // namespace caffe::cpu::HWY_NAMESPACE::three_by_three
HWY_AFTER_NAMESPACE();

#endif
