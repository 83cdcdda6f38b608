#pragma once

#include "layers/implement.hpp"
#include "ops/im2col.hpp"

namespace caffe {

/// The window of a `convolution_param`, over any number of spatial axes: those after `axis`.
/// With none, as after an InnerProduct, it covers the one value of each channel.
class SlidingWindow {
 public:
  explicit SlidingWindow(const Settings& settings);

  int channel_axis(const Shape& shape) const { return axis_.in(shape); }
  int spatial_axes(const Shape& shape) const { return shape.rank() - channel_axis(shape) - 1; }
  /// The window along spatial axis i of `count`. Its input and output sizes are left at 0.
  ops::Window along(int i, int count) const;

  /// The output shape of a convolution, or with `transposed` of a deconvolution. The
  /// channels are unchanged.
  Shape slide(const Shape& shape, bool transposed) const;
  /// The geometry for input shape x and output shape y.
  ops::Im2colGeometry im2col_geometry(const Shape& x, const Shape& y, bool one_matrix) const;
  OnnxBuilder::Attributes attributes(int count) const;

 private:
  /// One value for all axes, or one for each.
  struct Sizes {
    const char* field;
    std::vector<Index> values;
  };
  Sizes read_sizes(const std::string& stem, const char* field, Index minimum,
                   Index otherwise) const;
  Index size_at(const Sizes& sizes, int i, int count) const;
  bool is_pointwise() const;

  Settings settings_;
  AxisSetting axis_;
  Sizes kernel_, stride_, pad_, dilation_;
  mutable bool has_warned_ = false;
};

}  // namespace caffe
