#pragma once

#include "layers/interfaces.hpp"
#include "ops/convolution.hpp"
#include "ops/im2col.hpp"

namespace caffe {

/// The three passes of the convolution from x to y. With two spatial axes, or one, each is an
/// operation. With more, the windows are unfolded into a matrix, and each group is a matrix
/// product.
class ConvOp {
 public:
  ConvOp(const ops::Im2colGeometry& x, Index outputs, Index groups, Layout layout,
         bool own_kernels);

  /// The tensors that a call must have as its saved ones.
  std::vector<TensorType> workspace() const;

  /// Only for images, or lines.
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
  Index columns() const { return x_.images * x_.places(); }
  /// Between y's [image][channel][place] and the product's [channel][image][place].
  void regroup(const Call& call, const float* from, float* to, bool to_product) const;

  ops::Im2colGeometry x_;
  ops::ConvolutionGeometry images_;
  Index outputs_, depth_;  // of a group's weights
};

}  // namespace caffe
