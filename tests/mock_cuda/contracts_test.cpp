// Mock CUDA is useful only if it rejects wrong code.
#include <cudnn.h>

#include "mock_cuda/machine.hpp"
#include "support/support.hpp"

namespace caffe::testing {
namespace {

class MockCudaContracts : public ::testing::Test {
 protected:
  void SetUp() override {
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamCreateWithFlags(&other_stream, cudaStreamNonBlocking);
    cudnnCreate(&handle);
    cudnnSetStream(handle, stream);
    cudnnCreateTensorDescriptor(&tensor);
    cudnnCreateFilterDescriptor(&filter);
    cudnnCreateConvolutionDescriptor(&convolution);
    cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 1, 1, 2, 2);
    cudnnSetFilter4dDescriptor(filter, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, 1, 1, 1, 1);
    cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                    CUDNN_DATA_FLOAT);
    for (void** memory : {&x, &w, &y}) {
      cudaMalloc(memory, 16);
      cudaMemsetAsync(*memory, 0, 16, stream);
    }
  }

  void TearDown() override {
    cudnnDestroyConvolutionDescriptor(convolution);
    cudnnDestroyFilterDescriptor(filter);
    cudnnDestroyTensorDescriptor(tensor);
    cudnnDestroy(handle);
  }

  void convolve(const void* input, int algorithm, float beta) const {
    const float alpha = 1;
    cudnnConvolutionForward(handle, &alpha, tensor, input, filter, w, convolution,
                            static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), nullptr, 0, &beta,
                            tensor, y);
  }

  static std::string objection(const std::function<void()>& work) {
    try {
      work();
    } catch (const mock_cuda::BrokenContract& broken) {
      return broken.what();
    }
    return "none";
  }

  cudaStream_t stream = nullptr, other_stream = nullptr;
  cudnnHandle_t handle = nullptr;
  cudnnTensorDescriptor_t tensor = nullptr;
  cudnnFilterDescriptor_t filter = nullptr;
  cudnnConvolutionDescriptor_t convolution = nullptr;
  void *x = nullptr, *w = nullptr, *y = nullptr;
};

TEST_F(MockCudaContracts, HostAndDeviceMemoryAreApart) {
  const std::array<float, 4> on_host{};
  EXPECT_EQ(objection([&] { convolve(x, 1, 0); }), "none");
  EXPECT_THAT(objection([&] { convolve(on_host.data(), 1, 0); }), HasSubstr("a host pointer"));
  EXPECT_THAT(objection([&] { convolve(static_cast<char*>(x) + 4, 1, 0); }),
              HasSubstr("outside any allocation"));
  const float* argument = on_host.data();
  const auto kernel = [&] { mock_cuda::touch_addresses_in(&argument, sizeof argument); };
  EXPECT_THAT(objection([&] { mock_cuda::enqueue(stream, 0, kernel); }),
              HasSubstr("a host pointer"));
  EXPECT_DEATH(*static_cast<volatile float*>(x) = 1, "");
}

TEST_F(MockCudaContracts, AlgorithmsNeedTheirWorkspace) {
  EXPECT_THAT(objection([&] { convolve(x, 0, 0); }), HasSubstr("too small a workspace"));
  EXPECT_THAT(objection([&] { convolve(x, 2, 0); }), HasSubstr("search failed"));
}

TEST_F(MockCudaContracts, ASearchSpoilsItsOutput) {
  std::array<cudnnConvolutionFwdAlgoPerf_t, 3> rows{};
  int count = 0;
  EXPECT_EQ(objection([&] { convolve(x, 1, 1); }), "none");
  cudnnFindConvolutionForwardAlgorithmEx(handle, tensor, x, filter, w, convolution, tensor, y, 3,
                                         &count, rows.data(), nullptr, 0);
  EXPECT_THAT(objection([&] { convolve(x, 1, 1); }), HasSubstr("a search has overwritten"));
}

TEST_F(MockCudaContracts, StreamsNeedEventsBetweenThem) {
  const auto clear = [&] { cudaMemsetAsync(x, 0, 16, other_stream); };
  EXPECT_THAT(objection(clear), HasSubstr("no event between them"));
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, 0);
  cudaEventRecord(event, stream);
  cudaStreamWaitEvent(other_stream, event, 0);
  EXPECT_EQ(objection(clear), "none");
  cudaEventDestroy(event);
}

TEST_F(MockCudaContracts, PinnedMemoryMustOutlastItsCopy) {
  void* pinned = nullptr;
  cudaMallocHost(&pinned, 4);
  float& value = *static_cast<float*>(pinned) = 1;
  cudaMemcpyAsync(x, pinned, 4, cudaMemcpyHostToDevice, stream);
  value = 2;
  EXPECT_THAT(objection([&] { cudaStreamSynchronize(stream); }),
              HasSubstr("pinned memory changed"));
  value = 1;
  cudaFreeHost(pinned);
}

TEST_F(MockCudaContracts, ACaptureRunsNothingAndFreezesItsArguments) {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  void* memory = nullptr;
  EXPECT_THAT(objection([&] { cudaMalloc(&memory, 4); }),
              HasSubstr("an allocation during a capture"));
  EXPECT_THAT(objection([&] { cudaStreamSynchronize(stream); }),
              HasSubstr("a wait during a capture"));
  convolve(x, 1, 0);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaStreamEndCapture(stream, &graph);
  cudaGraphInstantiateWithFlags(&executable, graph, 0);
  const int before = mock_cuda::controls().counts.library_calls;
  cudaGraphLaunch(executable, stream);
  EXPECT_EQ(mock_cuda::controls().counts.library_calls, before + 1);
  cudaFree(x);
  EXPECT_THAT(objection([&] { cudaGraphLaunch(executable, stream); }),
              HasSubstr("outside any allocation"));
  cudaGraphExecDestroy(executable);
  cudaGraphDestroy(graph);
}

}  // namespace
}  // namespace caffe::testing
