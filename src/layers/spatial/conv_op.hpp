#pragma once

#include "layers/interfaces.hpp"
#include "ops/convolution.hpp"
#include "ops/im2col.hpp"

namespace caffe {

/// The convolution from x to y, and its two gradients. With one or two spatial axes, each is a
/// single operation. With more, it uses im2col and a matrix product for each group.
class ConvOp {
 public:
  ConvOp(const ops::Im2colGeometry& x, Index outputs, Index groups, Layout layout,
         bool own_kernels);

  /// The saved tensors that a call must provide.
  std::vector<TensorType> workspace() const;

  /// The convolution as a single operation. It is valid only with one or two spatial axes.
  ops::Convolve operation(const float* x, const float* weights, const float* bias, float* y) const {
    return {images_, x, weights, bias, y};
  }

  void convolve(const Call& call, const float* x, const float* weights, const float* bias,
                float* y) const;
  void convolve_transposed(const Call& call, const float* y, const float* weights,
                           const float* bias, float* x) const;
  void add_weight_gradient(const Call& call, const float* x, const float* dy,
                           float* gradient) const;

 private:
  bool uses_im2col() const { return x_.rank > 2; }
  Index columns() const { return x_.images * x_.positions(); }
  /// Transposes between y's [image][channel][position] and
  /// the product's [channel][image][position].
  void regroup(const Call& call, const float* from, float* to, bool to_product) const;

  ops::Im2colGeometry x_;
  ops::ConvolutionGeometry images_;
  Index outputs_, depth_;  // the rows and columns of one group's weights
};

}  // namespace caffe
