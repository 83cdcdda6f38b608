// Helpers for code that compiles for both the host and a GPU. Keep this file C++17.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define CAFFE_HOST_DEVICE __host__ __device__
#else
#define CAFFE_HOST_DEVICE
#endif

namespace caffe {

using Index = std::int64_t;

template <class T>
CAFFE_HOST_DEVICE constexpr T min(T a, T b) {
  return b < a ? b : a;
}

template <class T>
CAFFE_HOST_DEVICE constexpr T max(T a, T b) {
  return a < b ? b : a;
}

/// Division that rounds up, for a >= 0 and b > 0.
CAFFE_HOST_DEVICE constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
CAFFE_HOST_DEVICE constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// A count that several threads may add to. Integer sums do not depend on the order
/// of the additions.
struct AtomicCount {
  unsigned long long value;

  CAFFE_HOST_DEVICE void add(Index amount) {
#ifdef __CUDA_ARCH__
    atomicAdd(&value, static_cast<unsigned long long>(amount));
#else
    __atomic_fetch_add(&value, amount, __ATOMIC_RELAXED);
#endif
  }
};

/// An atomic maximum. No value may be negative.
CAFFE_HOST_DEVICE inline void atomic_max(float& cell, float value) {
#ifdef __CUDA_ARCH__
  // Non-negative floats sort in the same order as their bits.
  atomicMax(reinterpret_cast<int*>(&cell), __float_as_int(value));
#else
  float seen = 0;
  while (seen < value && !__atomic_compare_exchange(&cell, &seen, &value, true, __ATOMIC_RELAXED,
                                                    __ATOMIC_RELAXED)) {
  }
#endif
}

}  // namespace caffe
