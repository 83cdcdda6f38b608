#pragma once

#include <optional>

#include "cli/command.hpp"

namespace caffe::cli {

struct Flag {
  std::string name;
  std::optional<std::string> value;
  bool from_file = false;
};

struct CommandLine {
  Arguments words;
  std::vector<Flag> flags;
  bool help = false, version = false;
};

/// Parses gflags' syntax. gflags' own parser would accept every command's flags, and would exit
/// with its own error messages.
CommandLine parse(const Arguments& arguments);
/// Fails on a flag that the command does not take, except those that BVLC Caffe would let pass.
/// It returns those.
Arguments set_flags(const Command& command, const std::vector<Flag>& flags);

}  // namespace caffe::cli
