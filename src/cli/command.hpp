#pragma once

#include <exception>
#include <string>
#include <vector>

namespace caffe::cli {

using Arguments = std::vector<std::string>;

struct Command {
  std::string name;
  std::string summary;
  std::string usage;               ///< what follows the name
  std::string example;             ///< likewise
  std::vector<std::string> flags;  ///< besides those that every command takes
  std::size_t least_arguments, most_arguments;
  void (*run)(const Arguments& arguments);
};

/// Thrown by a command that did its work, and whose answer is no. The exit status is 2.
struct CheckFailed : std::exception {};

Command train_command();
Command test_command();
Command test_segmentation_command();
Command check_command();
Command time_command();
Command compare_command();
Command summary_command();
Command predict_command();
Command convert_command();
Command optimize_command();
Command threshold_command();
Command quantize_command();
Command device_query_command();
Command convert_imageset_command();
Command convert_image_labels_command();
Command compute_image_mean_command();
Command extract_features_command();
Command upgrade_net_proto_text_command();
Command upgrade_net_proto_binary_command();
Command upgrade_solver_proto_text_command();
Command generate_scenes_command();
Command generate_digits_command();

/// Runs a command line, and returns the exit status. Started under a command's name, the program is
/// that one command.
int run_program(int argc, char** argv);

}  // namespace caffe::cli
