// Loads the GPU back end. Each of these fails, if no GPU can be used, with the reason and with how
// to run on the CPU.
#pragma once

#include "caffe/options.hpp"
#include "core/device.hpp"

namespace caffe {

int count_gpus();
/// The lines of `caffe device_query`.
std::vector<std::string> describe_gpu(int id);
std::unique_ptr<Device> open_gpu(int id, const GpuOptions& options);

}  // namespace caffe
