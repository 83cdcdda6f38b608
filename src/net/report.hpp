#pragma once

#include "net/executor.hpp"

namespace caffe {

/// One line about a net that has been built: its size, its memory and its device.
/// Before it come warnings of labels that are probably not used as the user means them.
void log_summary(std::string_view role, const Executor& net);

}  // namespace caffe
