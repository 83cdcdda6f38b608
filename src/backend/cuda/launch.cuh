// The only __global__ function. Everything that we run on a GPU is a functor over an index, with no
// shared memory and no warp operations, so that the tests' mock CUDA can run it on the CPU.
#pragma once

#include "backend/cuda/resources.hpp"

namespace caffe::cuda {

template <class Body>
__global__ void for_each_index(Index count, Body body) {
  const Index stride = Index{gridDim.x} * blockDim.x;
  for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += stride) body(i);
}

template <class Body>
void launch(cudaStream_t stream, Index count, const Body& body) {
  constexpr int kThreads = 256;
  constexpr Index kMaxBlocks = 8192;  // enough to fill any GPU several times over
  if (count == 0) return;
  const auto blocks = static_cast<unsigned>(min(divide_up(count, kThreads), kMaxBlocks));
  for_each_index<<<blocks, kThreads, 0, stream>>>(count, body);
  check(cudaGetLastError(), "launching a kernel");
}

}  // namespace caffe::cuda
