// The program has no interpreter of its own. For a net with Python layers it starts again inside
// the user's, which has the packages that those import.
#pragma once

#include "caffe/options.hpp"
#include "cli/command.hpp"

namespace caffe::cli {

struct NeedsPython : std::exception {
  /// For several ranks, which cannot start again.
  const char* what() const noexcept override {
    return "the net has Python layers; with several ranks, run it as python3 -m caffe train";
  }
};

/// Unless they have the type "Python", with one that throws NeedsPython.
LayerTypes with_python_placeholder(LayerTypes types);

/// Returns only if there is no Python, which it has then said.
void restart_in_python(Arguments arguments, const std::string& program);

}  // namespace caffe::cli
