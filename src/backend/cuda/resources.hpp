// Errors and ownership for everything that comes from CUDA, cuDNN and cuBLAS.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <numeric>
#include <string_view>
#include <type_traits>

#include "core/host_device.hpp"

namespace caffe::cuda {

/// Each throws Error, with the library's own explanation, unless the call succeeded.
void check(cudaError_t status, std::string_view doing);
void check(cudnnStatus_t status, std::string_view doing);
void check(cublasStatus_t status, std::string_view doing);

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

/// Calls a function of the form `create(&handle, arguments...)`.
template <class Owner, class Create, class... Arguments>
Owner make(std::string_view doing, Create create, Arguments... arguments) {
  typename Owner::pointer handle = nullptr;
  check(create(&handle, arguments...), doing);
  return Owner(handle);
}

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using DeviceMemory = Owned<void*, cudaFree>;
using PinnedMemory = Owned<void*, cudaFreeHost>;

Stream make_stream();
Event make_event(bool timed = false);
/// Waits for `end`. Both must be timed events.
float milliseconds_between(const Event& start, const Event& end);
std::size_t free_memory();
/// When memory is short, the error has the bytes needed and free, and what to reduce.
DeviceMemory allocate_device(std::size_t bytes);
PinnedMemory allocate_pinned(std::size_t bytes);

/// The stream and scratch memory that kernels and library calls are issued with.
class Context {
 public:
  /// Memory that lasts for one operation. Each kind is shared by all operations.
  enum Scratch { kWorkspace, kOperands, kPartialSums, kArguments, kScratchKinds };

  cudaStream_t stream() const { return stream_.get(); }

  /// Grows to the largest need, so that a repeated step allocates nothing.
  void* scratch(Scratch kind, std::size_t bytes);
  std::size_t total_capacity() const { return std::reduce(std::begin(sizes_), std::end(sizes_)); }
  /// Changes whenever scratch memory moves, which outdates the addresses in captured graphs.
  int generation() const { return generation_; }

 private:
  Stream stream_ = make_stream();
  DeviceMemory scratch_[kScratchKinds];
  std::size_t sizes_[kScratchKinds] = {};
  int generation_ = 0;
};

}  // namespace caffe::cuda
