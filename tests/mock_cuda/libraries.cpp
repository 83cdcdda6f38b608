// cuDNN's convolutions and cuBLAS's product, as plain loops over what the descriptors say.
#include <cublas_v2.h>
#include <cudnn.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "mock_cuda/machine.hpp"

using mock_cuda::BrokenContract;
using Four = std::array<long, 4>;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};
struct cublasContext : cudnnContext {};

struct cudnnTensorStruct {
  long count() const { return size[0] * size[1] * size[2] * size[3]; }
  std::size_t bytes() const { return count() * (type == CUDNN_DATA_FLOAT ? 4 : 2); }
  long offset(long n, long c, long h, long w) const {
    return format == CUDNN_TENSOR_NCHW ? ((n * size[1] + c) * size[2] + h) * size[3] + w
                                       : ((n * size[2] + h) * size[3] + w) * size[1] + c;
  }

  cudnnTensorFormat_t format;
  cudnnDataType_t type;
  Four size;
};
struct cudnnFilterStruct : cudnnTensorStruct {};

struct cudnnConvolutionStruct {
  Four output(const cudnnTensorStruct& x, const cudnnTensorStruct& w) const {
    const auto length = [&](int a) {
      return (x.size[2 + a] + 2 * pad[a] - dilation[a] * (w.size[2 + a] - 1) - 1) / stride[a] + 1;
    };
    return {x.size[0], w.size[0], length(0), length(1)};
  }

  std::array<long, 2> pad, stride, dilation;
  long groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

namespace {

// Keeps so many bits of the fraction, as TF32 (10) and bfloat16 (7) do.
float rounded(float value, int bits) {
  const std::uint32_t dropped = (1U << (23 - bits)) - 1;
  if (value != value) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + dropped / 2) & ~dropped);
}

// As in NVIDIA's libraries, this overrides whatever the program asks for.
bool tf32_is_allowed() {
  const char* setting = std::getenv("NVIDIA_TF32_OVERRIDE");
  return setting == nullptr || std::strcmp(setting, "0") != 0;
}

struct Operand {
  std::vector<double> load(bool tf32) const {
    tf32 = tf32 && tf32_is_allowed();
    std::vector<double> values(shape.count());
    for (long i = 0; i < shape.count(); ++i) {
      const float value =
          shape.type == CUDNN_DATA_FLOAT
              ? static_cast<const float*>(data)[i]
              : std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(data)[i]}
                                     << 16);
      values[i] = tf32 ? rounded(value, 10) : value;
    }
    return values;
  }

  void store(long i, float value) const {
    void* to = const_cast<void*>(data);
    if (shape.type == CUDNN_DATA_FLOAT) {
      static_cast<float*>(to)[i] = value;
    } else {
      static_cast<std::uint16_t*>(to)[i] = std::bit_cast<std::uint32_t>(rounded(value, 7)) >> 16;
    }
  }

  cudnnTensorStruct shape;
  const void* data;
};

enum Which { kX, kW, kY };

// The made-up algorithms, fastest first. The first never works, the second wants a workspace and
// tensor-core math and does not repeat, and the third needs nothing.
constexpr int kBroken = 2;
constexpr int kHungry = 0;
constexpr int kFrugal = 1;
constexpr std::size_t kHungryBytes = std::size_t{3} << 20;

struct Problem {
  void validate() const {
    const auto& [x, w, y] = operands;
    const bool alike = x.shape.type == w.shape.type && x.shape.type == y.shape.type &&
                       x.shape.format == w.shape.format && x.shape.format == y.shape.format;
    if (!alike || x.shape.size[1] != w.shape.size[1] * c.groups ||
        w.shape.size[0] % c.groups != 0 || y.shape.size != c.output(x.shape, w.shape)) {
      throw BrokenContract("the descriptors of a convolution disagree");
    }
  }

  void touch(const void* workspace, std::size_t bytes) const {
    for (const Operand& operand : operands)
      mock_cuda::touch(operand.data, operand.shape.bytes(), "a tensor");
    if (bytes > 0) mock_cuda::touch(workspace, bytes, "the workspace");
  }

  // Calls `visit` with the offsets in x, w and y of each product in the convolution.
  template <class Visit>
  void for_products(const Visit& visit) const {
    const auto& [x, w, y] = operands;
    const auto [images, outputs, rows, columns] = y.shape.size;
    const auto [unused, depth, height, width] = w.shape.size;
    for (long out = 0; out < y.shape.count(); ++out) {
      const long q = out % columns;
      const long p = out / columns % rows;
      const long k = out / columns / rows % outputs;
      const long n = out / columns / rows / outputs;
      for (long tap = 0; tap < height * width; ++tap) {
        const long row = p * c.stride[0] - c.pad[0] + tap / width * c.dilation[0];
        const long column = q * c.stride[1] - c.pad[1] + tap % width * c.dilation[1];
        if (row < 0 || row >= x.shape.size[2] || column < 0 || column >= x.shape.size[3]) continue;
        const long first = k / (outputs / c.groups) * depth;
        for (long i = 0, ky = tap / width, kx = tap % width; i < depth; ++i) {
          visit({x.shape.offset(n, first + i, row, column), w.shape.offset(k, i, ky, kx),
                 y.shape.offset(n, k, p, q)});
        }
      }
    }
  }

  void compute(float alpha, float beta) const {
    const int a = (written + 1) % 3;
    const int b = (written + 2) % 3;
    const std::vector<double> first = operands[a].load(c.math != CUDNN_FMA_MATH);
    const std::vector<double> second = operands[b].load(c.math != CUDNN_FMA_MATH);
    const std::vector<double> old = operands[written].load(false);
    std::vector<double> sums(old.size());
    for_products(
        [&](std::array<long, 3> at) { sums[at[written]] += first[at[a]] * second[at[b]]; });
    for (long i = 0; i < std::ssize(sums); ++i) {
      if (beta != 0 && old[i] != old[i])
        throw BrokenContract("adding to data that a search has overwritten");
      operands[written].store(
          i, static_cast<float>(alpha * sums[i] + (beta != 0 ? beta * old[i] : 0)));
    }
  }

  std::array<Operand, 3> operands;
  cudnnConvolutionStruct c;
  Which written;
};

template <class Row>
cudnnStatus_t list(const cudnnConvolutionStruct& c, std::size_t workspace, int* count, Row* rows) {
  const auto row = [](int id, bool works, std::size_t memory, cudnnDeterminism_t repeats,
                      cudnnMathType_t math) {
    return Row{static_cast<decltype(Row::algo)>(id),
               works ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED,
               1,
               memory,
               repeats,
               math};
  };
  rows[0] = row(kBroken, false, 0, CUDNN_DETERMINISTIC, c.math);
  rows[1] = row(kHungry, workspace >= kHungryBytes, kHungryBytes, CUDNN_NON_DETERMINISTIC, c.math);
  rows[2] = row(kFrugal, mock_cuda::controls().has_frugal_algorithm, 0, CUDNN_DETERMINISTIC,
                CUDNN_DEFAULT_MATH);
  *count = 3;
  return CUDNN_STATUS_SUCCESS;
}

template <class Row>
cudnnStatus_t search(cudnnHandle_t handle, const Problem& problem, int* count, Row* rows,
                     void* workspace, std::size_t bytes) {
  problem.validate();
  ++mock_cuda::controls().counts.searches;
  mock_cuda::wait_for(handle->stream);
  mock_cuda::enqueue(handle->stream, 1, [&] {
    problem.touch(workspace, bytes);
    const Operand& output = problem.operands[problem.written];
    std::memset(const_cast<void*>(output.data), 0xff, output.shape.bytes());  // NaNs
  });
  return list(problem.c, bytes, count, rows);
}

cudnnStatus_t convolve(cudnnHandle_t handle, const Problem& problem, const void* alpha,
                       const void* beta, int algorithm, void* workspace, std::size_t bytes) {
  problem.validate();
  if (algorithm == kBroken) throw BrokenContract("an algorithm whose search failed");
  if (algorithm == kHungry && bytes < kHungryBytes) throw BrokenContract("too small a workspace");
  mock_cuda::controls().counts.unrepeatable_calls += algorithm == kHungry ? 1 : 0;
  mock_cuda::enqueue(
      handle->stream, 1,
      [=, a = *static_cast<const float*>(alpha), b = *static_cast<const float*>(beta)] {
        ++mock_cuda::controls().counts.library_calls;
        problem.touch(workspace, bytes);
        if (bytes > 0) std::memset(workspace, 0xff, 4096);
        problem.compute(a, b);
      });
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t workspace_of(int algorithm, std::size_t* bytes) {
  *bytes = algorithm == kHungry ? kHungryBytes : 0;
  return algorithm == kBroken ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t create(T** object) {
  *object = new T{};
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t destroy(T* object) {
  delete object;
  return CUDNN_STATUS_SUCCESS;
}

using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Convolution = cudnnConvolutionDescriptor_t;

}  // namespace

std::size_t cudnnGetVersion() { return CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "an error of mock CUDA"; }
void cudnnGetLastErrorString(char* message, std::size_t /*size*/) { *message = '\0'; }
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) { return create(handle); }
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return destroy(handle); }
cudnnStatus_t cudnnCreateTensorDescriptor(Tensor* tensor) { return create(tensor); }
cudnnStatus_t cudnnDestroyTensorDescriptor(Tensor tensor) { return destroy(tensor); }
cudnnStatus_t cudnnCreateFilterDescriptor(Filter* filter) { return create(filter); }
cudnnStatus_t cudnnDestroyFilterDescriptor(Filter filter) { return destroy(filter); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(Convolution* c) { return create(c); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(Convolution c) { return destroy(c); }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(Tensor tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  *tensor = {format, type, {n, c, h, w}};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(Filter filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return cudnnSetTensor4dDescriptor(filter, format, type, k, c, h, w);
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(Convolution c, int pad_h, int pad_w, int u, int v,
                                              int dilation_h, int dilation_w,
                                              cudnnConvolutionMode_t mode, cudnnDataType_t type) {
  *c = {{pad_h, pad_w}, {u, v}, {dilation_h, dilation_w}, c->groups, c->math};
  return mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT ? CUDNN_STATUS_SUCCESS
                                                                     : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetConvolutionGroupCount(Convolution c, int groups) {
  c->groups = groups;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(Convolution c, cudnnMathType_t math) {
  c->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(Convolution convolution, Tensor x,
                                                    Filter filter, int* n, int* c, int* h, int* w) {
  const Four size = convolution->output(*x, *filter);
  std::tie(*n, *c, *h, *w) = std::tuple(size[0], size[1], size[2], size[3]);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, Tensor, Filter, Convolution c,
                                                     Tensor, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* rows) {
  return list(*c, SIZE_MAX, count, rows);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(cudnnHandle_t, Filter, Tensor,
                                                          Convolution c, Tensor, int, int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* rows) {
  return list(*c, SIZE_MAX, count, rows);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, Tensor, Tensor, Convolution c, Filter, int, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* rows) {
  return list(*c, SIZE_MAX, count, rows);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, Tensor, Filter, Convolution,
                                                      Tensor, cudnnConvolutionFwdAlgo_t algorithm,
                                                      std::size_t* bytes) {
  return workspace_of(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, Filter, Tensor,
                                                           Convolution, Tensor,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           std::size_t* bytes) {
  return workspace_of(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, Tensor, Tensor, Convolution, Filter, cudnnConvolutionBwdFilterAlgo_t algorithm,
    std::size_t* bytes) {
  return workspace_of(algorithm, bytes);
}

cudnnStatus_t cudnnFindConvolutionForwardAlgorithmEx(cudnnHandle_t handle, Tensor xd, const void* x,
                                                     Filter wd, const void* w, Convolution c,
                                                     Tensor yd, void* y, int, int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* rows,
                                                     void* workspace, std::size_t bytes) {
  return search(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kY}, count, rows, workspace, bytes);
}

cudnnStatus_t cudnnFindConvolutionBackwardDataAlgorithmEx(cudnnHandle_t handle, Filter wd,
                                                          const void* w, Tensor yd, const void* y,
                                                          Convolution c, Tensor xd, void* x, int,
                                                          int* count,
                                                          cudnnConvolutionBwdDataAlgoPerf_t* rows,
                                                          void* workspace, std::size_t bytes) {
  return search(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kX}, count, rows, workspace, bytes);
}

cudnnStatus_t cudnnFindConvolutionBackwardFilterAlgorithmEx(
    cudnnHandle_t handle, Tensor xd, const void* x, Tensor yd, const void* y, Convolution c,
    Filter wd, void* w, int, int* count, cudnnConvolutionBwdFilterAlgoPerf_t* rows, void* workspace,
    std::size_t bytes) {
  return search(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kW}, count, rows, workspace, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha, Tensor xd,
                                      const void* x, Filter wd, const void* w, Convolution c,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      std::size_t bytes, const void* beta, Tensor yd, void* y) {
  return convolve(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kY}, alpha, beta, algorithm,
                  workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha, Filter wd,
                                           const void* w, Tensor yd, const void* y, Convolution c,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           std::size_t bytes, const void* beta, Tensor xd,
                                           void* x) {
  return convolve(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kX}, alpha, beta, algorithm,
                  workspace, bytes);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha, Tensor xd,
                                             const void* x, Tensor yd, const void* y, Convolution c,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, std::size_t bytes, const void* beta,
                                             Filter wd, void* w) {
  return convolve(handle, {{{{*xd, x}, {*wd, w}, {*yd, y}}}, *c, kW}, alpha, beta, algorithm,
                  workspace, bytes);
}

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
  const int tf32_bits = tf32_is_allowed() ? 10 : 23;
  const int fast_bits = type == CUBLAS_COMPUTE_32F_FAST_16BF ? 7 : tf32_bits;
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
