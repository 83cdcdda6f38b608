#pragma once

#include <map>
#include <optional>

#include "data/annotations/annotations.hpp"
#include "format/label_map.hpp"

namespace caffe {

/// The classes of a COCO file, with labels from 1 in the order of their ids. As in SSD, an item's
/// name is its id.
LabelMapFile label_map_of(const CocoFile& coco);

/// Turns the classes of annotations into labels.
class ClassLabels {
 public:
  /// YOLO's list of names is looked for beside each annotation file, and
  /// then in `folders`.
  ClassLabels(std::optional<LabelMapFile> label_map, std::vector<std::string> folders)
      : map_(std::move(label_map)), folders_(std::move(folders)) {}

  /// Each sets the labels of the marks, or fails at an unknown class.
  void assign(Annotations& annotations);
  void assign(Annotations& annotations, const CocoFile& coco);

  /// YOLO's names for the annotation files in this folder.
  const std::optional<LabelMapFile>& names_for(const std::string& folder);

 private:
  int of_name(const std::string& name) const;
  int of_number(const std::string& text, int first) const;
  int of_position(const std::string& text, const std::string& folder);
  const std::map<std::string, int>& labels_by_id(const CocoFile& coco);

  std::optional<LabelMapFile> map_;
  std::vector<std::string> folders_;
  std::map<std::string, std::optional<LabelMapFile>> yolo_names_;  // by folder
  std::map<std::string, std::map<std::string, int>> coco_labels_;  // by file
};

}  // namespace caffe
