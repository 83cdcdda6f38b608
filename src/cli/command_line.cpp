#include "cli/command_line.hpp"

#include <gflags/gflags.h>

#include <algorithm>

#include "core/error.hpp"

namespace caffe::cli {
namespace {

// glog's flags, which Caffe's scripts pass.
const Arguments kLogFlags = {"log_dir",
                             "minloglevel",
                             "logtostderr",
                             "alsologtostderr",
                             "stderrthreshold",
                             "colorlogtostderr",
                             "v"};

std::optional<gflags::CommandLineFlagInfo> look_up(const std::string& name) {
  gflags::CommandLineFlagInfo info;
  if (!gflags::GetCommandLineFlagInfo(name.c_str(), &info)) return std::nullopt;
  return info;
}

Flag parse_flag(const std::string& word) {
  const std::size_t start = word.starts_with("--") ? 2 : 1;
  const std::size_t equals = word.find('=');
  if (equals != std::string::npos)
    return {word.substr(start, equals - start), word.substr(equals + 1)};
  const std::string name = word.substr(start);
  const auto is_switch = [](const std::string& flag) {
    const auto info = look_up(flag);
    return info && info->type == "bool";
  };
  if (is_switch(name)) return {name, "true"};
  if (name.starts_with("no") && is_switch(name.substr(2))) return {name.substr(2), "false"};
  return {name, std::nullopt};
}

// A later flag replaces an earlier one, except for -input and -blobs, whose values accumulate.
void add_flag(std::vector<Flag>& flags, Flag flag) {
  const auto earlier = std::ranges::find(flags, flag.name, &Flag::name);
  if ((flag.name == "input" || flag.name == "blobs") && earlier != flags.end() && earlier->value &&
      flag.value) {
    *earlier->value += "," + *flag.value;
  } else {
    flags.push_back(std::move(flag));
  }
}

}  // namespace

CommandLine parse(const Arguments& arguments) {
  CommandLine line;
  for (auto word = arguments.begin(); word != arguments.end(); ++word) {
    if (*word == "--") {
      line.words.insert(line.words.end(), word + 1, arguments.end());
      break;
    }
    if (word->size() < 2 || !word->starts_with('-')) {
      line.words.push_back(*word);
      continue;
    }
    Flag flag = parse_flag(*word);
    if (flag.name == "help" || flag.name == "h") {
      line.help = true;
    } else if (flag.name == "version") {
      line.version = true;
    } else {
      if (!flag.value && look_up(flag.name) && word + 1 != arguments.end()) flag.value = *++word;
      add_flag(line.flags, std::move(flag));
    }
  }
  return line;
}

void set_flags(const Command& command, const std::vector<Flag>& flags) {
  const Arguments known = flags_of(command);
  for (const auto& [name, value] : flags) {
    if (std::ranges::count(known, name) + std::ranges::count(kLogFlags, name) == 0) {
      fail("unknown flag -", name, " for ", command.name, did_you_mean(name, known));
    }
    if (!value) fail("the flag -", name, " needs a value");
    if (gflags::SetCommandLineOption(name.c_str(), value->c_str()).empty()) {
      fail(quote(*value), " is not a valid value for -", name);
    }
  }
}

}  // namespace caffe::cli
