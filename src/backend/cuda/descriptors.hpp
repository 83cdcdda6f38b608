#pragma once

#include "backend/cuda/resources.hpp"
#include "caffe/options.hpp"
#include "ops/convolution.hpp"

namespace caffe::cuda {

/// A convolution from x to y in cuDNN's terms, for the whole batch and all groups. A deconvolution
/// is described as the convolution from its top to its bottom. Making these needs no GPU.
class Descriptors {
 public:
  /// Fails unless cuDNN agrees about the size of y.
  Descriptors(const ops::ConvolutionGeometry& g, Precision precision);

  cudnnTensorDescriptor_t x() const { return x_.get(); }
  cudnnTensorDescriptor_t y() const { return y_.get(); }
  cudnnFilterDescriptor_t filter() const { return filter_.get(); }
  cudnnConvolutionDescriptor_t convolution() const { return convolution_.get(); }

  void set_math(cudnnMathType_t math);

 private:
  using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;

  TensorDescriptor x_, y_;
  Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor> filter_;
  Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor> convolution_;
};

}  // namespace caffe::cuda
