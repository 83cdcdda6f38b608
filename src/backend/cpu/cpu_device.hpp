#pragma once

#include <memory>

#include "core/device.hpp"

namespace caffe::cpu {

enum class Kernels {
  kTuned,
  kReference,  ///< only the definitions in ops/: the oracle that tests hold tuned kernels to
};

/// The cores that this process may use.
int available_threads();
/// Ends the caller's idle workers, for which a forked child would wait. They start again on demand.
void release_threads();

std::unique_ptr<Device> make_device(int threads, Kernels kernels = Kernels::kTuned);

}  // namespace caffe::cpu
