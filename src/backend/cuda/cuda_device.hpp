#pragma once

#include "caffe/options.hpp"
#include "core/device.hpp"

namespace caffe::cuda {

/// The GPU must exist. The device is for one thread at a time.
std::unique_ptr<Device> make_device(int id, const GpuOptions& options);

}  // namespace caffe::cuda
