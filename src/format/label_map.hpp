#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/host_device.hpp"

namespace caffe {

/// By label.
using ClassNames = std::map<Index, std::string>;

/// The class's name, or else "class 3".
inline std::string name_or_number(const ClassNames& names, Index label) {
  return names.contains(label) ? names.at(label) : "class " + std::to_string(label);
}

/// A detector's classes: the `label_map_file`. (`LabelMap` is the generated class of its message.)
struct LabelMapFile {
  struct Item {
    std::string name;
    int label;
    std::string display_name;  ///< the name, if the file gives none
  };

  /// Reads prototxt, or YOLO's class names, as a list or as YAML, whose first has label 1.
  static LabelMapFile read(const std::string& path);
  /// Reads lines of `name [label [display_name]]`, split at any of the `delimiters`. Names without
  /// labels are numbered in order.
  static LabelMapFile read_table(const std::string& path, std::string_view delimiters,
                                 bool with_background);
  /// Reads the `names` of Ultralytics' data.yaml, and numbers them likewise.
  static LabelMapFile read_yaml(const std::string& path, bool with_background);
  static bool is_yaml(std::string_view path) {
    return path.ends_with(".yaml") || path.ends_with(".yml");
  }
  /// Label 0, as SSD names it.
  static Item background() { return {"none_of_the_above", 0, "background"}; }

  void write(const std::string& to) const;

  /// These return null if there is no such item. Of several, the last counts, as in SSD.
  const Item* with_label(int label) const;
  const Item* with_name(std::string_view name) const;
  const Item* with_display_name(std::string_view name) const;

  void require_unique_names() const;

  std::string path;
  std::vector<Item> items;
};

/// The paths that Ultralytics' data.yaml gives for a split; none if it is another kind of file.
std::vector<std::string> yaml_paths(const std::string& path, const std::string& split);

}  // namespace caffe
