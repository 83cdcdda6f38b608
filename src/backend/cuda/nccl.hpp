#pragma once

#include "backend/cuda/resources.hpp"
#include "core/collective.hpp"
#include "core/device.hpp"

namespace caffe::cuda {

/// All-reduce directly between GPUs. Returns null if this was built without NCCL.
std::unique_ptr<Collective> join_by_nccl(Collective& hosts, Device& device, cudaStream_t compute);

}  // namespace caffe::cuda
