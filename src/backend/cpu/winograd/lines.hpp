// Winograd's transforms along one axis. Two of them make the transform of a tile, so the axes may
// have tiles of different sizes.
#pragma once

#include "core/host_device.hpp"

namespace caffe::cpu::winograd {

/// The most inputs that a tile reads along an axis: its outputs, plus the taps, less one.
constexpr int kLargestSide = 8;

/// to[i][x] = the sum over j of M(i, j) from[j][x], for x in [0, width).
struct Lines {
  static constexpr Index kNoOffset = 0;

  const float* from[kLargestSide];
  float* to[kLargestSide];
  Index width;
  /// The transform is applied `count` times, at these offsets from `from` and from `to`.
  Index count = 1;
  const Index* from_offsets = &kNoOffset;
  const Index* to_offsets = &kNoOffset;
};

struct LineTransform {
  int inputs, outputs;
  void (*apply)(const Lines&);
};

struct LineTransforms {
  LineTransform input, filter, output_gradient;  ///< into the Winograd domain
  LineTransform output, filter_gradient;         ///< out of the Winograd domain
};

/// There are transforms for 2 to 7 taps with every tile from 2 up, and for 1 tap with a tile of 1.
LineTransforms line_transforms(int tile, int taps);

}  // namespace caffe::cpu::winograd
