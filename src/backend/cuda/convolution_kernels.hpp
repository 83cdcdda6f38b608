// Our own kernels around cuDNN's convolutions, and instead of them.
#pragma once

#include "backend/cuda/resources.hpp"
#include "ops/convolution.hpp"

namespace caffe::cuda {

/// The element type that cuDNN is given.
enum class Storage { kFloat, kBfloat16 };

/// Weights are stored as NCHW; cuDNN wants them in the activations' layout.
void pack_filter(cudaStream_t stream, const ops::ConvolutionGeometry& g, const float* weights,
                 void* packed, Storage storage);
void add_packed_gradient(cudaStream_t stream, const ops::ConvolutionGeometry& g, const void* packed,
                         Storage storage, float* gradient);

void narrow_to_bfloat16(cudaStream_t stream, Index count, const float* from, void* to);
/// to = from + bias, which may be absent. Floats may be converted in place.
void widen_with_bias(cudaStream_t stream, const ImageView& view, const void* from, Storage storage,
                     const float* bias, float* to);

/// Whether the direct kernel applies: channels-last, one channel to a group, 32-bit offsets.
bool suits_depthwise_kernel(const ops::ConvolutionGeometry& g);
void run_depthwise(cudaStream_t stream, const ops::ConvolutionGeometry& g, bool transposed,
                   const float* source, const float* weights, const float* bias, float* target);

}  // namespace caffe::cuda
