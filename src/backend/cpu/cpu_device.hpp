#pragma once

#include <memory>

#include "core/device.hpp"

namespace caffe::cpu {

enum class Kernels {
  kTuned,
  kReference,  ///< only the reference kernels of ops/, which tests compare tuned kernels with
};

std::unique_ptr<Device> make_device(int threads, Kernels kernels = Kernels::kTuned);

}  // namespace caffe::cpu
