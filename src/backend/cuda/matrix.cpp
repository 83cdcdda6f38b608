#include "backend/cuda/matrix.hpp"

namespace caffe::cuda {
namespace {

constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;  // what cuBLAS advises for Hopper

}  // namespace

MatrixProducts::MatrixProducts(Device& device, Queue& queue, const GpuOptions& options)
    : queue_(queue), options_(options) {
  device.prefer<ops::MatrixProduct>([this](const ops::MatrixProduct& op) {
    return enqueue({1, op});
  });
  device.prefer<ops::BatchedProduct>([this](const ops::BatchedProduct& op) { return enqueue(op); });
}

bool MatrixProducts::enqueue(const ops::BatchedProduct& batch) {
  const auto& [count, op] = batch;
  if (std::max({count, op.rows, op.columns, op.depth}) > INT32_MAX) return false;
  const Queue::Issue issue = [](void* self, const void* on_host, const void* /*on_device*/) {
    static_cast<MatrixProducts*>(self)->issue(*static_cast<const ops::BatchedProduct*>(on_host));
  };
  queue_.push(
      issue, this, batch,
      {count, op.rows, op.columns, op.depth, frozen_address(op.a.values),
       frozen_address(op.b.values), frozen_address(op.c), static_cast<Index>(op.a.transposed),
       static_cast<Index>(op.b.transposed), static_cast<Index>(op.accumulate), compute_type()},
      Effects()
          .reads(op.a.values, count * op.rows * op.depth)
          .reads(op.b.values, count * op.depth * op.columns)
          .writes(op.c, batch.size()));
  return true;
}

cublasComputeType_t MatrixProducts::compute_type() const {
  if (options_.precision == Precision::kFp32) return CUBLAS_COMPUTE_32F;
  return options_.precision == Precision::kBf16 ? CUBLAS_COMPUTE_32F_FAST_16BF
                                                : CUBLAS_COMPUTE_32F_FAST_TF32;
}

void MatrixProducts::issue(const ops::BatchedProduct& batch) {
  const ops::MatrixProduct& op = batch.first;
  if (!handle_) {
    workspace_ = allocate_device(kWorkspaceBytes);  // or cuBLAS would allocate inside a graph
    handle_ = make<decltype(handle_)>("starting", cublasCreate);
    check(cublasSetStream(handle_.get(), queue_.context().stream()), "starting");
    check(cublasSetWorkspace(handle_.get(), workspace_.get(), kWorkspaceBytes), "starting");
  }
  // cuBLAS is column-major, and so sees every matrix transposed: it computes c' = b' a'.
  const auto rows = static_cast<int>(op.rows);
  const auto columns = static_cast<int>(op.columns);
  const auto depth = static_cast<int>(op.depth);
  const float one = 1;
  const float kept = op.accumulate ? 1 : 0;
  const cublasOperation_t a_form = op.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const cublasOperation_t b_form = op.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int a_pitch = op.a.transposed ? rows : depth;
  const int b_pitch = op.b.transposed ? depth : columns;
  check(batch.count == 1
            ? cublasGemmEx(handle_.get(), b_form, a_form, columns, rows, depth, &one, op.b.values,
                           CUDA_R_32F, b_pitch, op.a.values, CUDA_R_32F, a_pitch, &kept, op.c,
                           CUDA_R_32F, columns, compute_type(), CUBLAS_GEMM_DEFAULT)
            : cublasGemmStridedBatchedEx(
                  handle_.get(), b_form, a_form, columns, rows, depth, &one, op.b.values,
                  CUDA_R_32F, b_pitch, op.depth * op.columns, op.a.values, CUDA_R_32F, a_pitch,
                  op.rows * op.depth, &kept, op.c, CUDA_R_32F, columns, op.size(),
                  static_cast<int>(batch.count), compute_type(), CUBLAS_GEMM_DEFAULT),
        "multiplying matrices");
}

}  // namespace caffe::cuda
