// From a command line to a command: the table, help, and the one place that catches errors.
#include <gflags/gflags.h>
#include <glog/logging.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <opencv2/core/utility.hpp>

#include "cli/child_command.hpp"
#include "cli/command.hpp"
#include "cli/command_line.hpp"
#include "cli/console.hpp"
#include "cli/flags.hpp"
#include "cli/python_restart.hpp"
#include "core/cli_plugin.hpp"
#include "core/error.hpp"
#include "core/host_limits.hpp"

namespace caffe::cli {
namespace {

void print_help(const Command& command, const std::string& invocation) {
  std::cout << command.summary << ".\n\nusage: " << invocation << ' ' << command.usage << "\n\n";
  for (const std::string& name : flags_of(command)) {
    const gflags::CommandLineFlagInfo info = gflags::GetCommandLineFlagInfoOrDie(name.c_str());
    // gflags prints a double with all its digits.
    const std::string preset =
        info.type == "double" ? concat(std::stod(info.default_value)) : info.default_value;
    std::cout << "  -" << std::left << std::setw(17) << name + ' ' << info.description;
    if (!preset.empty() && preset != "false" && preset != "0") std::cout << " [" << preset << ']';
    std::cout << '\n';
  }
  std::cout << "\nexample: " << invocation << ' ' << command.example << '\n';
}

void print_overview(const std::vector<Command>& commands, std::ostream& out) {
  out << "usage: caffe COMMAND [flags]\n\n";
  for (const Command& command : commands) {
    out << "  " << std::left << std::setw(27) << command.name << command.summary << '\n';
  }
  out << "\n`caffe help COMMAND` lists a command's flags, with an example.\n";
}

const Command& find_command(const std::vector<Command>& commands, const std::string& name) {
  Arguments names;
  for (const Command& command : commands) {
    if (command.name == name) return command;
    names.push_back(command.name);
  }
  fail("unknown command ", quote(name), did_you_mean(name, names, kAllChoices));
}

// Returns the flags that have no effect.
Arguments prepare(const Command& command, const CommandLine& line, const std::string& invocation) {
  Arguments ignored = set_flags(command, line.flags);
  const Arguments& words = line.words;
  if (words.size() < command.min_arguments || words.size() > command.max_arguments) {
    fail(words.size() < command.min_arguments
             ? "arguments are missing"
             : "unexpected argument " + quote(words[command.max_arguments]),
         "; usage: ", invocation, " ", command.usage);
  }
  return ignored;
}

int dispatch(CommandLine line, const std::string& program) {
  const std::vector<Command> all = commands();
  if (line.version) {
    std::cout << "caffe (Doppio) version " CAFFE_VERSION "\n";
    return 0;
  }
  Arguments& words = line.words;
  const bool is_tool = std::ranges::count(all, program, &Command::name) > 0;
  if (is_tool) words.insert(words.begin(), program);
  if (!words.empty() && words[0] == "help") {
    line.help = true;
    words.erase(words.begin());
  }
  if (words.empty()) {
    print_overview(all, line.help ? std::cout : std::cerr);
    return line.help ? 0 : 1;
  }

  const Command& command = find_command(all, words[0]);
  words.erase(words.begin());
  const std::string invocation = (is_tool ? "" : "caffe ") + command.name;
  if (line.help) {
    print_help(command, invocation);
    return 0;
  }
  const Arguments ignored = prepare(command, line, invocation);
  const Console console(is_tool ? program.c_str() : "caffe");
  for (const std::string& flag : ignored)
    LOG(WARNING) << '-' << flag << " has no effect on " << command.name;
  command.run(words);
  return 0;
}

}  // namespace

std::vector<Command> commands() {
  return {init_command(),
          train_command(),
          test_command(),
          test_segmentation_command(),
          test_detection_command(),
          check_command(),
          time_command(),
          compare_command(),
          summary_command(),
          predict_command(),
          convert_command(),
          optimize_command(),
          threshold_command(),
          quantize_command(),
          compress_command(),
          device_query_command(),
          convert_imageset_command(),
          convert_image_labels_command(),
          convert_annoset_command(),
          create_label_map_command(),
          get_image_size_command(),
          compute_image_mean_command(),
          extract_features_command(),
          upgrade_net_proto_text_command(),
          upgrade_net_proto_binary_command(),
          upgrade_solver_proto_text_command(),
          demo_command(),
          generate_scenes_command(),
          generate_digits_command(),
          completion_command()};
}

Arguments flags_of(const Command& command) {
  Arguments names = command.flags;
  names.emplace_back("threads");
  return names;
}

void run_command(const Arguments& words) {
  const gflags::FlagSaver restore_afterwards;
  const Command command = find_command(commands(), words[0]);
  const CommandLine line = parse({words.begin() + 1, words.end()});
  prepare(command, line, "caffe " + command.name);
  command.run(line.words);
}

int exit_status_of(const Arguments& arguments, const std::string& program,
                   const std::function<int()>& work) {
  try {
    const int status = work();
    check_streams();
    return status;
  } catch (const Exit& exit) {
    return exit.status;
  } catch (const NeedsPython&) {
    restart_in_python(arguments, program);
  } catch (const std::exception& error) {
    std::cerr << "error: " << explain(error) << '\n';
  }
  return 1;
}

}  // namespace caffe::cli

int caffe_cli_main(int argc, char** argv, const caffe::LayerTypes& layer_types) {
  using namespace caffe::cli;
  caffe::prepare_for_limits();
  use_layer_types(with_python_placeholder(layer_types));
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit then fails the write, which is reported
  cv::setNumThreads(0);           // images are processed in parallel, each by one thread
  remember_unset_flags();
  const Arguments arguments(argv + 1, argv + argc);
  const std::string program = std::filesystem::path(argv[0]).stem();
  return exit_status_of(arguments, program, [&] { return dispatch(parse(arguments), program); });
}
