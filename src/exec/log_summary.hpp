#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// Before a net runs on its data: reviews its labels, which may fail, and logs one line with its
/// size, memory and device.
void log_summary(std::string_view role, const Executor& net);

}  // namespace caffe
