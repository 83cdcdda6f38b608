// A data set as people have it: a folder of images, with their labels in one of the usual layouts.
#pragma once

#include "data/list_file.hpp"
#include "dataset/names.hpp"

namespace caffe {

struct Dataset {
  enum class Task { kClassify, kSegment, kDetect };

  struct Item {
    std::string image;
    std::string labels;  ///< its mask or annotation file
    int label = 0;       ///< its class folder, among `class_folders`
    std::optional<Split> split;
  };

  std::string path(const std::string& file) const { return root + '/' + file; }
  /// Only the items of that split.
  Dataset part(Split split) const;
  /// For the readers of lists.
  ImageList list_of(std::string Item::*file) const;

  std::string root;                ///< the paths below are relative to it
  std::vector<std::string> files;  ///< all of them
  Task task = Task::kClassify;
  std::string layout;  ///< for people, as in "class folders"
  std::vector<Item> items;
  std::vector<std::string> class_folders;
};

inline const std::vector<std::string> kTaskNames = {"classify", "segment", "detect"};

/// What settles an ambiguous layout.
struct LayoutHints {
  std::optional<Dataset::Task> task;
  std::string labels;  ///< a part of the path of each label file
};

/// Warns of images that it leaves out. If it finds no layout, or several, the error says why.
Dataset find_dataset(const std::string& folder, const LayoutHints& hints);

/// A folder of images and one of their masks. The root is the file system's.
Dataset pair_folders(const std::string& images, const std::string& masks);

/// A folder's own images, or if it has none, those below it; without their masks.
std::vector<std::string> find_pictures(const std::string& folder);

/// Warns that the images are left out, and why: "without a mask", for example.
void warn_of_left_out(const std::vector<std::string>& images, std::string_view why);

}  // namespace caffe
