#pragma once

#include <memory>
#include <string>

namespace caffe {

/// Keeps other processes from locking `path`, which need not exist, for as long as the result
/// lives. Null if one of them has it. Within a process the lock is shared, since a script may open
/// a new solver before it drops the old one.
std::shared_ptr<void> lock_name(const std::string& path);

}  // namespace caffe
