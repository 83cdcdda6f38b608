#pragma once

#include "exec/executor.hpp"

namespace caffe {

/// Logs one line with a net's size, memory and device. `role` is "Train net", for example.
void log_summary(std::string_view role, const Executor& net);

}  // namespace caffe
