#include "runtime/gpu.hpp"

#include <dlfcn.h>

#include "core/error.hpp"
#include "core/gpu_module.hpp"

namespace caffe {
namespace {

// It is never unloaded: devices and exceptions that it made may outlive any caller.
const GpuModule& load_gpu_module() {
  if (std::string_view(CAFFE_NO_GPU_MODULE).length() > 0) fail(CAFFE_NO_GPU_MODULE);
  void* library = dlopen("libcaffe_cuda.so", RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "caffe_gpu_module") : nullptr;
  if (entry == nullptr) fail("the CUDA back end cannot be loaded (", dlerror(), ")");
  return *reinterpret_cast<decltype(&caffe_gpu_module)>(entry)();
}

template <class Use>
auto with_gpu_module(const Use& use) {
  try {
    return use(load_gpu_module());
  } catch (const Error& error) {
    fail("no usable GPU: ", error.what(), "; to run on the CPU, add -cpu");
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
