// cuDNN's three convolution passes behind one interface: they differ only in names and in the
// order of their arguments.
#pragma once

#include <vector>

#include "backend/cuda/descriptors.hpp"

namespace caffe::cuda {

/// Named by what they write: y, x, or the filter.
enum class CudnnPass { kForward, kBackwardData, kBackwardFilter };

struct Algorithm {
  int id;
  float milliseconds;  ///< only from a timed search
  std::size_t workspace;
  bool deterministic;
  cudnnMathType_t math;
};

struct CudnnCall {
  cudnnHandle_t handle;
  CudnnPass pass;
  const Descriptors& descriptors;
  void* x = nullptr;
  void* filter = nullptr;
  void* y = nullptr;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

/// The algorithms that should work, best first by cuDNN's heuristics. It runs nothing.
std::vector<Algorithm> rank_algorithms(const CudnnCall& call);
/// The algorithms that work within the call's workspace, fastest first. It leaves garbage
/// in the output.
std::vector<Algorithm> time_algorithms(const CudnnCall& call);
/// The workspace size with the descriptors' current math type; nothing if the algorithm
/// lacks that type.
std::optional<std::size_t> workspace_for(const CudnnCall& call, int algorithm);
/// Overwrites the output.
void run_algorithm(const CudnnCall& call, int algorithm);

}  // namespace caffe::cuda
