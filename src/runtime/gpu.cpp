#include "runtime/gpu.hpp"

#include "core/error.hpp"
#include "core/gpu_module.hpp"
#include "core/module.hpp"

namespace caffe {
namespace {

const GpuModule& load_gpu_module() {
  if (std::string_view(CAFFE_NO_GPU_MODULE).length() > 0) fail(CAFFE_NO_GPU_MODULE);
  void* entry = load_from_module("libcaffe_cuda.so", "caffe_gpu_module");
  return *reinterpret_cast<decltype(&caffe_gpu_module)>(entry)();
}

template <class Use>
auto with_gpu_module(const Use& use) {
  try {
    return use(load_gpu_module());
  } catch (const Error& error) {
    fail("no usable GPU: ", error.what(),
         "; to run on the CPU, add -cpu (in Python, set_mode_cpu)");
  }
}

}  // namespace

int count_gpus() {
  return with_gpu_module([](const GpuModule& module) { return module.count(); });
}

std::vector<std::string> describe_gpu(int id) {
  return with_gpu_module([&](const GpuModule& module) { return module.describe(id); });
}

std::unique_ptr<Device> open_gpu(int id, const GpuOptions& options) {
  return with_gpu_module([&](const GpuModule& module) { return module.open(id, options); });
}

}  // namespace caffe
