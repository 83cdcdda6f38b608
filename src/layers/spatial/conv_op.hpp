#pragma once

#include "layers/interfaces.hpp"
#include "ops/fused_convolution.hpp"
#include "ops/im2col.hpp"

namespace caffe {

/// The convolution from x to y, and its two gradients. With up to two spatial axes, each is a
/// single operation. With more, it uses im2col and a matrix product for each group.
class ConvOp {
 public:
  ConvOp(const ops::Im2colGeometry& x, Index outputs, Index groups, Layout layout,
         bool own_kernels);

  /// The saved tensors that a call must provide.
  std::vector<TensorType> workspace() const;

  /// What a convolution applies to its source. The bias and the packed forms are optional.
  struct Filter {
    const float* weights;
    const float* bias;
    PackedWeights* packed;
  };

  // A prologue needs one or two spatial axes.
  void convolve(const Call& call, ConstFloats x, const Filter& filter, Floats y,
                const ops::ConvolutionTail& tail, const ops::Prologue& prologue = {}) const;
  void convolve_transposed(const Call& call, ConstFloats y, const Filter& filter, Floats x,
                           const ops::ConvolutionTail& tail) const;
  /// `bias` is a sum over dy, which is run too.
  void add_weight_gradient(const Call& call, ConstFloats x, ConstFloats dy, float* gradient,
                           const std::optional<ops::ChannelSum>& bias = std::nullopt,
                           const ops::Prologue& prologue = {}) const;

  /// Where the gradients of `convolve` go. Each is optional.
  struct Gradients {
    Floats x;
    float* weights;
    std::optional<ops::ChannelSum> bias;
  };
  /// The tail applies to the gradient of x.
  void backward(const Call& call, ConstFloats x, ConstFloats dy, const Filter& filter,
                const Gradients& to, const ops::Prologue& prologue,
                const ops::ConvolutionTail& tail) const;

 private:
  bool uses_im2col() const { return x_.rank > 2; }
  Index columns() const { return x_.images * x_.positions(); }
  /// Transposes between y's [image][channel][position] and
  /// the product's [channel][image][position].
  void regroup(const Call& call, const float* from, Floats to, bool to_product) const;

  ops::Im2colGeometry x_;
  ops::ConvolutionGeometry images_;
  Index outputs_, depth_;  // the rows and columns of one group's weights
};

}  // namespace caffe
