#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include "core/host_device.hpp"

namespace caffe {

/// A counter-based random number generator: draw `i` is a hash of the key and `i`. Any thread can
/// compute any draw, and resuming a run needs only its counters.
class Random {
 public:
  Random() = default;
  CAFFE_HOST_DEVICE explicit Random(std::uint64_t seed) : key_(mix(seed)) {}

  /// Derives an independent sequence, for one purpose or for one forward pass, epoch or sample.
  Random derive(std::string_view purpose) const;
  CAFFE_HOST_DEVICE Random derive(Index counter) const { return Random(~bits(counter)); }

  /// The same sequence, starting at draw `first`.
  CAFFE_HOST_DEVICE Random from(Index first) const {
    Random later = *this;
    later.key_ += static_cast<std::uint64_t>(first) * 0x9e3779b97f4a7c15U;
    return later;
  }

  CAFFE_HOST_DEVICE std::uint64_t bits(Index i) const { return mix(from(i + 1).key_); }

  /// Uniform in [0, 1).
  CAFFE_HOST_DEVICE float uniform(Index i) const {
    return static_cast<float>(static_cast<std::int32_t>(bits(i) >> 40)) * 0x1p-24F;
  }

  /// Uniform in [0, bound).
  CAFFE_HOST_DEVICE Index below(Index i, Index bound) const {
    return static_cast<Index>(bits(i) % static_cast<std::uint64_t>(bound));
  }

  /// Standard normal, by Box and Muller's method.
  CAFFE_HOST_DEVICE float normal(Index i) const {
    return sqrtf(-2 * logf(1 - uniform(2 * i))) * cosf(6.2831853F * uniform(2 * i + 1));
  }

  /// A random permutation of 0 to count - 1.
  std::vector<Index> permutation(Index count) const;

 private:
  // The SplitMix64 finalizer.
  CAFFE_HOST_DEVICE static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
  }

  std::uint64_t key_ = 0;
};

/// A seed from the system, for a run that does not set one.
std::uint64_t draw_seed();

}  // namespace caffe
