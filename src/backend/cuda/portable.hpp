#pragma once

#include "backend/cuda/queue.hpp"
#include "core/device.hpp"

namespace caffe::cuda {

/// Makes the device queue the portable kernel of every operation.
void install_portable(Device& device, Queue& queue);

}  // namespace caffe::cuda
