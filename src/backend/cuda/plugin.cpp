// The entry point of the CUDA plugin.
#include <iomanip>

#include "backend/cuda/cuda_device.hpp"
#include "backend/cuda/resources.hpp"
#include "core/error.hpp"
#include "core/gpu_plugin.hpp"

namespace caffe::cuda {
namespace {

std::string version_text(int version) { return concat(version / 1000, ".", version % 1000 / 10); }

int count_gpus() {
  int count = 0;  // left unwritten when there is no driver
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0) fail("no NVIDIA driver is installed");
    fail("the NVIDIA driver is for CUDA ", version_text(driver), ", and this build needs ",
         version_text(CUDART_VERSION));
  }
  if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
    fail("CUDA sees no GPU (is CUDA_VISIBLE_DEVICES set?)");
  }
  check(status, "looking for GPUs");
  return count;
}

void require_gpu(int id) {
  const int count = count_gpus();
  if (id < 0 || id >= count)
    fail("there is no GPU ", id, " (they are numbered from 0 to ", count - 1, ")");
}

std::vector<std::string> describe_gpu(int id) {
  require_gpu(id);
  cudaDeviceProp p{};
  check(cudaGetDeviceProperties(&p, id), "asking about the GPU");
  const auto attribute = [id](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, id), "asking about the GPU");
    return value;
  };
  const auto line = [](const std::string& label, const auto&... value) {
    return concat(std::left, std::setw(31), label + ":", value...);
  };
  const auto triple = [](const int* v) { return concat(v[0], ", ", v[1], ", ", v[2]); };
  return {
      line("Device id", id),
      line("Major revision number", p.major),
      line("Minor revision number", p.minor),
      line("Name", p.name),
      line("Total global memory", p.totalGlobalMem),
      line("Total shared memory per block", p.sharedMemPerBlock),
      line("Total registers per block", p.regsPerBlock),
      line("Warp size", p.warpSize),
      line("Maximum threads per block", p.maxThreadsPerBlock),
      line("Maximum dimension of block", triple(p.maxThreadsDim)),
      line("Maximum dimension of grid", triple(p.maxGridSize)),
      line("Clock rate", attribute(cudaDevAttrClockRate)),
      line("Concurrent copy and execution", p.asyncEngineCount > 0 ? "Yes" : "No"),
      line("Number of multiprocessors", p.multiProcessorCount),
      line("Kernel execution timeout", attribute(cudaDevAttrKernelExecTimeout) != 0 ? "Yes" : "No"),
      line("CUDA version of this build", version_text(CUDART_VERSION)),
      line("cuDNN version", cudnnGetVersion())};
}

std::unique_ptr<Device> open_gpu(int id, const GpuOptions& options) {
  require_gpu(id);
  return make_device(id, options);
}

}  // namespace
}  // namespace caffe::cuda

const caffe::GpuPlugin* caffe_gpu_plugin() {
  static const caffe::GpuPlugin plugin{caffe::cuda::count_gpus, caffe::cuda::describe_gpu,
                                       caffe::cuda::open_gpu};
  return &plugin;
}
