// The GPU back end is a shared library that is loaded only when a GPU is asked for: merely linking
// cuBLAS would add start-up time and memory to every CPU run.
#pragma once

#include "caffe/export.hpp"
#include "caffe/options.hpp"
#include "core/device.hpp"

namespace caffe {

/// Each function throws Error if there is no such GPU. The message is a clause, for use in
/// a longer one.
struct GpuPlugin {
  int (*count)();
  std::vector<std::string> (*describe)(int id);
  std::unique_ptr<Device> (*open)(int id, const GpuOptions& options);
};

}  // namespace caffe

extern "C" CAFFE_EXPORT const caffe::GpuPlugin* caffe_gpu_plugin();
