#pragma once

#include <functional>

#include "core/host_device.hpp"

namespace caffe {

/// A callback that reports the progress of a long job, in the job's own unit. It may be empty.
using Progress = std::function<void(Index done, Index total)>;

}  // namespace caffe
