#include "cli/dataset_flags.hpp"

#include <glog/logging.h>

#include <filesystem>

#include "cli/flags.hpp"
#include "dataset/splits.hpp"

DEFINE_string(labels, "",
              "if a folder has several kinds of labels: a part of the right files' paths");
DEFINE_string(split, "", "the part of a data set's folder to take: train, val or test");

namespace caffe::cli {

bool is_folder(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_directory(path, absent);
}

Dataset dataset_in(const std::string& folder, std::optional<Dataset::Task> task) {
  Dataset data = find_dataset(folder, {task, FLAGS_labels});
  const Dataset::Item& first = data.items.at(0);
  LOG(INFO) << "Found " << counted(data.items.size(), "image") << " with " << data.layout << " in "
            << folder
            << (first.labels.empty() ? ""
                                     : concat(", such as ", first.image, " with ", first.labels));
  return data;
}

Dataset requested_split(Dataset data) {
  const auto is_elsewhere = [&](const Dataset::Item& item) {
    return item.split != data.items[0].split;
  };
  if (FLAGS_split.empty()) {
    if (std::ranges::any_of(data.items, is_elsewhere))
      fail(data.root, " has several splits; give -split train, -split val or -split test");
    return data;
  }
  const auto split = static_cast<Split>(choice("split", FLAGS_split, kSplitNames));
  if (split != Split::kTest) {
    LOG_IF(INFO, ensure_validation(data)) << "It has no validation split, so one is taken from its "
                                             "training images, as caffe init does.";
  }
  Dataset part = data.part(split);
  if (part.items.empty()) fail(data.root, " has no ", FLAGS_split, " split");
  return part;
}

void log_classes(const Arguments& names, int first_label) {
  for (const std::string& name : names)
    LOG(INFO) << "Class " << first_label++ << " is " << quote(name);
}

}  // namespace caffe::cli
