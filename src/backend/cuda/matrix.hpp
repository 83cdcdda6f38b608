#pragma once

#include "backend/cuda/queue.hpp"
#include "caffe/options.hpp"
#include "core/device.hpp"
#include "ops/matrix.hpp"

namespace caffe::cuda {

/// Matrix products through cuBLAS, which is started only if a net has one.
class MatrixProducts {
 public:
  MatrixProducts(Device& device, Queue& queue, const GpuOptions& options);

 private:
  cublasComputeType_t compute_type() const;
  bool enqueue(const ops::BatchedProduct& batch);
  void issue(const ops::BatchedProduct& batch);

  Queue& queue_;
  const GpuOptions& options_;
  DeviceMemory workspace_;
  Owned<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace caffe::cuda
