#include "runtime/gpu.hpp"

#include "core/error.hpp"
#include "core/gpu_plugin.hpp"
#include "core/plugin.hpp"

namespace caffe {
namespace {

const GpuPlugin& load_gpu_plugin() {
  if (!std::string_view(CAFFE_NO_GPU_PLUGIN).empty()) fail(CAFFE_NO_GPU_PLUGIN);
  void* entry = load_from_plugin("libcaffe_cuda.so", "caffe_gpu_plugin");
  return *reinterpret_cast<decltype(&caffe_gpu_plugin)>(entry)();
}

template <class Use>
auto with_gpu_plugin(const Use& use) {
  try {
    return use(load_gpu_plugin());
  } catch (const Error& error) {
    fail("no usable GPU: ", error.what(),
         "; to run on the CPU, add -cpu (in Python, set_mode_cpu)");
  }
}

}  // namespace

int count_gpus() {
  return with_gpu_plugin([](const GpuPlugin& plugin) { return plugin.count(); });
}

std::vector<std::string> describe_gpu(int id) {
  return with_gpu_plugin([&](const GpuPlugin& plugin) { return plugin.describe(id); });
}

std::unique_ptr<Device> open_gpu(int id, const GpuOptions& options) {
  return with_gpu_plugin([&](const GpuPlugin& plugin) { return plugin.open(id, options); });
}

}  // namespace caffe
