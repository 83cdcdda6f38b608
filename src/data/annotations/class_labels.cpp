#include "data/annotations/class_labels.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <array>
#include <climits>
#include <filesystem>
#include <span>

#include "format/files.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

constexpr std::array kYoloNameFiles = {"classes.txt", "obj.names", "classes.names",
                                       "_darknet.labels"};
constexpr std::array kYoloYamlFiles = {"data.yaml", "dataset.yaml"};

std::optional<std::string> first_existing(const std::vector<std::string>& folders,
                                          std::span<const char* const> names) {
  for (const std::filesystem::path folder : folders) {
    for (const char* name : names) {
      if (std::error_code absent; std::filesystem::exists(folder / name, absent))
        return folder / name;
    }
  }
  return std::nullopt;
}

// A label map may name the categories by id, as in SSD, or by name. Names may be numbers too, so
// one reading holds for the whole file: that which fits the most.
std::map<std::string, int> match_categories(const CocoFile& coco, const LabelMapFile& map) {
  std::array<std::map<std::string, int>, 3> readings;
  for (const auto& [id, name] : coco.categories) {
    const std::array items = {map.with_name(id), map.with_name(name), map.with_display_name(name)};
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (items[i] != nullptr) readings[i][id] = items[i]->label;
    }
  }
  return std::ranges::max(readings, {}, [](const auto& labels) { return labels.size(); });
}

}  // namespace

LabelMapFile label_map_of(const CocoFile& coco) {
  if (coco.categories.empty()) fail(coco.path, " has no categories");
  LabelMapFile map{coco.path, {LabelMapFile::background()}};
  for (const auto& [id, name] : coco.categories)
    map.items.push_back({id, static_cast<int>(map.items.size()), name});
  return map;
}

void ClassLabels::assign(Annotations& annotations) {
  using Classes = Annotations::Classes;
  for (Annotations::Mark& mark : annotations.marks) {
    mark.label = SourceLocation{annotations.file, mark.line}.with_context([&] {
      if (annotations.classes == Classes::kNames || !finite_number(mark.name))
        return of_name(mark.name);
      if (annotations.classes == Classes::kLabels) return of_number(mark.name, 0);
      return of_position(mark.name, folder_of(annotations.file));
    });
  }
}

void ClassLabels::assign(Annotations& annotations, const CocoFile& coco) {
  const std::map<std::string, int>& labels = labels_by_id(coco);
  for (Annotations::Mark& mark : annotations.marks) {
    if (const auto found = labels.find(mark.name); found != labels.end()) {
      mark.label = found->second;
      continue;
    }
    const auto category = std::ranges::find(coco.categories, mark.name, &CocoFile::Category::id);
    if (category != coco.categories.end()) {
      fail(coco.path, ": the class ", quote(category->name), " (category_id ", quote(mark.name),
           ") is not in the label map ", map_->path);
    }
    if (!map_) fail(coco.path, ": category_id ", quote(mark.name), " is not among its categories");
    mark.label = SourceLocation{coco.path}.with_context([&] { return of_name(mark.name); });
  }
}

int ClassLabels::of_name(const std::string& name) const {
  if (!map_) {
    fail("the class ", quote(name),
         " needs a label map; make one with create_label_map, and give it as label_map_file");
  }
  if (const auto* item = map_->with_name(name)) return item->label;
  if (const auto* item = map_->with_display_name(name)) return item->label;
  std::vector<std::string> names;
  for (const LabelMapFile::Item& item : map_->items) names.push_back(item.name);
  fail("the class ", quote(name), " is not in the label map ", map_->path,
       did_you_mean(name, names));
}

// `first` is the label of class 0.
int ClassLabels::of_number(const std::string& text, int first) const {
  const int number = whole_number(text).value_or(-1);
  if (number < 0 || number == INT_MAX)
    fail("the class ", quote(text), " is not a whole number from 0");
  const int label = number + first;
  if (map_ && map_->with_label(label) == nullptr)
    fail("the class ", number, " is unknown: the label map ", map_->path, " has no label ", label);
  return label;
}

int ClassLabels::of_position(const std::string& text, const std::string& folder) {
  const std::optional<LabelMapFile>& names = names_for(folder);
  if (!names) return of_number(text, 1);
  const Index position = whole_number(text).value_or(-1);
  const Index count = std::ssize(names->items);
  if (position < 0 || position >= count)
    fail("the class ", quote(text), " is unknown: ", names->path, " names 0 to ", count - 1);
  if (!map_) return static_cast<int>(position) + 1;
  try {
    return of_name(names->items[position].name);
  } catch (const Error& error) {
    fail(error.what(), "; ", names->path, " gives that name to class ", position);
  }
}

const std::optional<LabelMapFile>& ClassLabels::names_for(const std::string& folder) {
  if (const auto known = yolo_names_.find(folder); known != yolo_names_.end()) return known->second;
  std::vector<std::string> places = folders_;
  places.insert(places.begin(), folder);
  if (const std::optional<std::string> list = first_existing(places, kYoloNameFiles))
    return yolo_names_[folder] = LabelMapFile::read_table(*list, "", false);
  // Ultralytics has it above train/labels or labels/train.
  places.insert(places.begin(), {folder + "/..", folder + "/../.."});
  if (const std::optional<std::string> yaml = first_existing(places, kYoloYamlFiles))
    return yolo_names_[folder] = LabelMapFile::read_yaml(*yaml, false);
  return yolo_names_[folder];
}

const std::map<std::string, int>& ClassLabels::labels_by_id(const CocoFile& coco) {
  const auto [known, is_new] = coco_labels_.try_emplace(coco.path);
  if (!is_new || coco.categories.empty()) return known->second;
  LOG_IF(INFO, !map_) << "The categories of " << coco.path << " get labels 1 to "
                      << coco.categories.size() << ", in the order of their ids.";
  return known->second = match_categories(coco, map_ ? *map_ : label_map_of(coco));
}

}  // namespace caffe
