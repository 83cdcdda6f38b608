// The GPU back end is a shared library that is loaded only when a GPU is asked for: merely linking
// cuBLAS would slow and swell every CPU run.
#pragma once

#include "caffe/export.hpp"
#include "caffe/options.hpp"
#include "core/device.hpp"

namespace caffe {

/// Each throws Error, with the reason as a clause, if there is no such GPU.
struct GpuPlugin {
  int (*count)();
  std::vector<std::string> (*describe)(int id);
  std::unique_ptr<Device> (*open)(int id, const GpuOptions& options);
};

}  // namespace caffe

extern "C" CAFFE_EXPORT const caffe::GpuPlugin* caffe_gpu_plugin();
