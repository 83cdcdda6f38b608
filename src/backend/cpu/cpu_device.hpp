#pragma once

#include <memory>

#include "core/device.hpp"

namespace caffe::cpu {

enum class Kernels {
  kTuned,
  kReference,  ///< only the reference kernels of ops/, which tests compare tuned kernels with
};

/// The cores that this process may use.
int available_threads();
/// Stops the calling thread's idle OpenMP workers, because a forked child would wait for them
/// forever. They start again on demand.
void release_threads();

std::unique_ptr<Device> make_device(int threads, Kernels kernels = Kernels::kTuned);

}  // namespace caffe::cpu
