#include "cli/command_line.hpp"

#include <gflags/gflags.h>

#include <algorithm>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe::cli {
namespace {

constexpr int kDeepestFlagfile = 16;

// Each of BVLC Caffe's commands takes the flags of all, and its users' scripts rely on that.
const Arguments kBvlcCommands = {"train", "test", "time", "device_query"};
const Arguments kBvlcFlags = {"gpu",        "solver",        "model",        "phase",
                              "level",      "stage",         "snapshot",     "weights",
                              "iterations", "sigint_effect", "sighup_effect"};

bool is_among(const std::string& name, const Arguments& names) {
  return std::ranges::count(names, name) > 0;
}

std::optional<gflags::CommandLineFlagInfo> look_up(const std::string& name) {
  gflags::CommandLineFlagInfo info;
  if (!gflags::GetCommandLineFlagInfo(name.c_str(), &info)) return std::nullopt;
  return info;
}

bool is_log_flag(const std::string& name) {
  const auto info = look_up(name);
  // glog defines most of its flags in one file, whose name differs between its releases.
  return info && (info->filename == gflags::GetCommandLineFlagInfoOrDie("minloglevel").filename ||
                  info->filename.ends_with("vlog_is_on.cc"));
}

Flag parse_flag(const std::string& word) {
  const std::size_t start = word.starts_with("--") ? 2 : 1;
  const std::size_t equals = word.find('=');
  std::string name = word.substr(start, equals - start);
  std::ranges::replace(name, '-', '_');
  if (equals != std::string::npos) return {name, word.substr(equals + 1)};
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

// A flag on each line. Besides gflags' `-x=value`, a line may have `-x value`.
Arguments read_flagfile(const std::string& path) {
  Arguments words;
  for (const std::string& written : split(read_text_file(path), '\n')) {
    std::string line(trim(written));
    if (line.empty() || line.starts_with('#')) continue;
    if (!line.starts_with('-'))
      fail(path, ": the line ", quote(line), " is not a flag, such as -iterations=10");
    const std::size_t end = line.find_first_of("= \t");
    if (end != std::string::npos && line[end] != '=')
      line = concat(line.substr(0, end), '=', trim(line.substr(end)));
    words.push_back(line);
  }
  return words;
}

void add_words(CommandLine& line, const Arguments& arguments, int depth) {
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
    flag.from_file = depth > 0;  // such a file may serve several programs
    if (!flag.value && look_up(flag.name) && word + 1 != arguments.end()) flag.value = *++word;
    if (is_among(flag.name, {"help", "h", "helpfull", "helpshort"})) {
      line.help = true;
    } else if (flag.name == "version") {
      line.version = true;
    } else if (flag.name == "flagfile") {
      if (!flag.value) fail("the flag -flagfile needs a value");
      if (depth == kDeepestFlagfile) fail("the flagfile ", *flag.value, " includes itself");
      for (const std::string& path : split(*flag.value, ','))
        add_words(line, read_flagfile(path), depth + 1);
    } else {
      add_flag(line.flags, std::move(flag));
    }
  }
}

}  // namespace

CommandLine parse(const Arguments& arguments) {
  CommandLine line;
  add_words(line, arguments, 0);
  return line;
}

Arguments set_flags(const Command& command, const std::vector<Flag>& flags) {
  const Arguments known = flags_of(command);
  const auto undefok = std::ranges::find(flags, "undefok", &Flag::name);
  const Arguments optional = split(undefok != flags.end() ? undefok->value.value_or("") : "", ',');
  Arguments ignored;
  for (const auto& [name, value, from_file] : flags) {
    if (!is_among(name, known) && !is_log_flag(name) && name != "undefok") {
      const bool as_in_bvlc = is_among(command.name, kBvlcCommands) && is_among(name, kBvlcFlags);
      if (!as_in_bvlc && !from_file && !is_among(name, optional))
        fail("unknown flag -", name, " for ", command.name, did_you_mean(name, known, kAllChoices));
      ignored.push_back(name);
      continue;
    }
    if (!value) fail("the flag -", name, " needs a value");
    if (gflags::SetCommandLineOption(name.c_str(), value->c_str()).empty()) {
      fail(quote(*value), " is not a valid value for -", name);
    }
  }
  return ignored;
}

}  // namespace caffe::cli
