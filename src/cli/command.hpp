#pragma once

#include <exception>
#include <functional>
#include <string>
#include <vector>

namespace caffe::cli {

using Arguments = std::vector<std::string>;

struct Command {
  std::string name;
  std::string summary;
  std::string usage;               ///< the arguments, without the command's name
  std::string example;             ///< example arguments, without the name
  std::vector<std::string> flags;  ///< besides those that every command takes
  std::size_t min_arguments, max_arguments;
  void (*run)(const Arguments& arguments);
};

/// Thrown by a command that has already printed its message, to exit with a non-zero status.
struct Exit : std::exception {
  explicit Exit(int with) : status(with) {}
  int status;
};

Command init_command();
Command train_command();
Command test_command();
Command test_segmentation_command();
Command test_detection_command();
Command check_command();
Command time_command();
Command compare_command();
Command summary_command();
Command predict_command();
Command convert_command();
Command optimize_command();
Command threshold_command();
Command quantize_command();
Command compress_command();
Command device_query_command();
Command convert_imageset_command();
Command convert_image_labels_command();
Command convert_annoset_command();
Command create_label_map_command();
Command get_image_size_command();
Command compute_image_mean_command();
Command extract_features_command();
Command upgrade_net_proto_text_command();
Command upgrade_net_proto_binary_command();
Command upgrade_solver_proto_text_command();
Command demo_command();
Command completion_command();
Command generate_scenes_command();
Command generate_digits_command();

/// All commands, in the order in which the help lists them.
std::vector<Command> commands();
/// The command's own flags, and those that every command takes.
Arguments flags_of(const Command& command);

/// Runs a command from within another, as if from the shell. `words[0]` is its name.
void run_command(const Arguments& words);

/// Does a command line's `work`, prints any error, and returns the exit status. If the work needs
/// Python, the process starts afresh there, with these arguments.
int exit_status_of(const Arguments& arguments, const std::string& program,
                   const std::function<int()>& work);

}  // namespace caffe::cli
