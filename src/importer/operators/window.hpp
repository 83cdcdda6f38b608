// The attributes that convolutions and poolings share.
#pragma once

#include "importer/operation.hpp"

namespace caffe::importer {

/// Each list has an entry for each spatial axis.
struct SlidingWindow {
  /// The automatic padding of a transposed convolution is left to the caller.
  SlidingWindow(Operation& op, const Shape& x, Indices kernel_sizes);

  int axes() const { return static_cast<int>(kernel.size()); }
  Index extent(int axis) const { return (kernel[axis] - 1) * dilation[axis] + 1; }
  /// Divides the padding of an axis between its ends, as `auto_pad` says.
  void spread_padding(int axis, Index total);

  std::string auto_pad;
  Indices kernel, stride, dilation, begin, end;
};

/// An attribute with `count` sizes, each at least `least`, which is also its default.
Indices read_sizes(Operation& op, const std::string& name, int count, Index least);

/// Writes `field` once if all the sizes are the same, and else STEM_h and STEM_w.
void set_sizes(Block& block, const std::string& field, const std::string& stem,
               const Indices& sizes, Index usual);

/// If `x` is an image with zeros added around it, this replaces it by the image, and adds the
/// widths to `begin` and `end`.
bool take_over_padding(Blob& x, Indices& begin, Indices& end);

}  // namespace caffe::importer
