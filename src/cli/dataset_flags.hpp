// The flags of the commands that take a data set's folder.
#pragma once

#include "cli/command.hpp"
#include "dataset/dataset.hpp"

namespace caffe::cli {

bool is_folder(const std::string& path);

/// The data set in a folder, by -labels and -task. A command that knows its task gives that.
Dataset dataset_in(const std::string& folder, std::optional<Dataset::Task> task);

/// The part that -split names. Without that flag, it is the whole, if that has only one split.
Dataset requested_split(Dataset data);

/// Logs the number of each class.
void log_classes(const Arguments& names, int first_label = 0);

}  // namespace caffe::cli
