// Running a command in a process of its own.
#pragma once

#include "cli/command.hpp"

namespace caffe::cli {

/// Call it before any flag is set: that is how a child finds them.
void remember_unset_flags();

/// Runs a command, whose output is appended to the file `log`, and returns whether it succeeded.
/// The caller must not have started a thread or opened a GPU. SIGINT or SIGTERM stops the command,
/// and is then an error.
bool run_in_child(const Arguments& words, const std::string& log);

}  // namespace caffe::cli
