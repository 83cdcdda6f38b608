#pragma once

#include <cstring>

#include "core/host_device.hpp"

namespace caffe::ops {

/// A score and a number, in one word. Higher scores sort first, then lower numbers, then 0:
/// nothing.
using Ranked = std::uint64_t;

CAFFE_HOST_DEVICE inline Ranked ranked(float score, Index number) {
  std::uint32_t bits = 0;
  score += 0;  // -0 is 0
  memcpy(&bits, &score, sizeof bits);
  return Ranked{bits >> 31 == 0 ? bits | 1U << 31 : ~bits} << 32 |
         ~static_cast<std::uint32_t>(number);
}
CAFFE_HOST_DEVICE inline int number_of(Ranked key) {
  return static_cast<int>(~static_cast<std::uint32_t>(key));
}

}  // namespace caffe::ops
