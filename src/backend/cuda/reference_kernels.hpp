#pragma once

#include "backend/cuda/queue.hpp"
#include "core/device.hpp"

namespace caffe::cuda {

/// Makes the device queue the reference kernel of every operation.
void install_reference_kernels(Device& device, Queue& queue);

}  // namespace caffe::cuda
