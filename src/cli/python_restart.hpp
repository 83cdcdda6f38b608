// The program has no interpreter of its own. For a net with Python layers it restarts inside the
// user's Python, which has the packages that those layers import.
#pragma once

#include "caffe/options.hpp"
#include "cli/command.hpp"

namespace caffe::cli {

struct NeedsPython : std::exception {
  /// Shown only with several ranks, where a restart is not possible.
  const char* what() const noexcept override {
    return "the net has Python layers; with several ranks, run it as python3 -m caffe train";
  }
};

/// If `types` is empty, adds a "Python" layer type that throws NeedsPython.
LayerTypes with_python_placeholder(LayerTypes types);

/// Returns only if there is no Python, after printing an error.
void restart_in_python(Arguments arguments, const std::string& program);

}  // namespace caffe::cli
