// cuBLAS's matrix product, as a plain loop.
#include <cublas_v2.h>

#include "mock_cuda/machine.hpp"

using mock_cuda::rounded;
using mock_cuda::tf32_bits;

struct cublasContext {
  cudaStream_t stream = nullptr;
};

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "an error of mock CUDA"; }

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  mock_cuda::forbid_during_capture("starting cuBLAS");
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  mock_cuda::enqueue(handle->stream, 0,
                     [=] { mock_cuda::touch(workspace, bytes, "the workspace"); });
  return CUBLAS_STATUS_SUCCESS;
}

// Column-major: c (m x n) = alpha op(a) op(b) + beta c.
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b,
                            int m, int n, int k, const void* alpha, const void* a, cudaDataType,
                            int lda, const void* b, cudaDataType, int ldb, const void* beta,
                            void* c, cudaDataType, int ldc, cublasComputeType_t type,
                            cublasGemmAlgo_t) {
  const bool plain_a = op_a == CUBLAS_OP_N;
  const bool plain_b = op_b == CUBLAS_OP_N;
  if (lda < (plain_a ? m : k) || ldb < (plain_b ? k : n) || ldc < m)
    return CUBLAS_STATUS_INVALID_VALUE;
  const int fast_bits = type == CUBLAS_COMPUTE_32F_FAST_16BF ? 7 : tf32_bits();
  const auto element = [bits = type == CUBLAS_COMPUTE_32F ? 23 : fast_bits](
                           const void* matrix, long stride, bool plain, long i, long j) {
    return double{
        rounded(static_cast<const float*>(matrix)[plain ? i + j * stride : j + i * stride], bits)};
  };
  mock_cuda::enqueue(
      handle->stream, 1,
      [=, scale = *static_cast<const float*>(alpha), kept = *static_cast<const float*>(beta)] {
        ++mock_cuda::controls().counts.library_calls;
        mock_cuda::touch(a, sizeof(float) * m * k, "a matrix");
        mock_cuda::touch(b, sizeof(float) * k * n, "a matrix");
        mock_cuda::touch(c, sizeof(float) * m * n, "a matrix");
        for (long cell = 0; cell < long{m} * n; ++cell) {
          double sum = 0;
          for (long l = 0; l < k; ++l)
            sum += element(a, lda, plain_a, cell % m, l) * element(b, ldb, plain_b, l, cell / m);
          float& out = static_cast<float*>(c)[cell % m + cell / m * ldc];
          out = static_cast<float>(scale * sum + (kept != 0 ? kept * out : 0));
        }
      });
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type,
                                          int lda, long long a_stride, const void* b,
                                          cudaDataType b_type, int ldb, long long b_stride,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long c_stride, int count, cublasComputeType_t type,
                                          cublasGemmAlgo_t algorithm) {
  cublasStatus_t status = CUBLAS_STATUS_SUCCESS;
  for (int i = 0; i < count && status == CUBLAS_STATUS_SUCCESS; ++i) {
    status = cublasGemmEx(handle, op_a, op_b, m, n, k, alpha,
                          static_cast<const float*>(a) + i * a_stride, a_type, lda,
                          static_cast<const float*>(b) + i * b_stride, b_type, ldb, beta,
                          static_cast<float*>(c) + i * c_stride, c_type, ldc, type, algorithm);
  }
  return status;
}
