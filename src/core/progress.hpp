#pragma once

#include <functional>

#include "core/host_device.hpp"

namespace caffe {

/// Told how far a long job has come, in whatever unit the job counts. May be empty.
using Progress = std::function<void(Index done, Index total)>;

}  // namespace caffe
