#include "dataset/splits.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <functional>
#include <map>

#include "core/random.hpp"
#include "data/image_file.hpp"
#include "format/label_map.hpp"
#include "format/text_lines.hpp"

namespace caffe {
namespace {

// Such as val.txt and train_images.txt, but not VOC's dog_train.txt.
bool is_split_list(const std::string& file) {
  return extension_of(file) == ".txt" && split_named(stem_of(file)) &&
         words_beside_split(stem_of(file)).empty();
}

// Each list overrides those before it, so VOC's trainval.txt comes first.
std::vector<std::string> split_lists(const Dataset& data) {
  std::vector<std::string> lists;
  std::ranges::copy_if(data.files, std::back_inserter(lists), is_split_list);
  const auto is_for_task = [&](const std::string& list) {
    return has_word(list, {"segmentation"}) == (data.task == Dataset::Task::kSegment);
  };
  if (std::ranges::any_of(lists, is_for_task)) std::erase_if(lists, std::not_fn(is_for_task));
  std::ranges::stable_sort(lists, {},
                           [](const std::string& list) { return split_named(stem_of(list)); });
  return lists;
}

// The image that starts a line, without its extension.
std::string listed_name(std::string line) {
  std::ranges::replace(line, '\\', '/');
  for (std::size_t end = 0; end != std::string::npos;) {
    end = line.find_first_of(" \t,;\"", end + 1);
    const std::string name(trim(line.substr(0, end), "\""));
    if (has_image_extension(name)) return name.substr(0, name.rfind('.'));
  }
  return line;
}

class ItemIndex {
 public:
  explicit ItemIndex(std::vector<Dataset::Item>& items) {
    for (Dataset::Item& item : items) {
      for (const std::string& ending : endings_of(item.image.substr(0, item.image.rfind('.')))) {
        const auto [entry, is_new] = by_ending_.emplace(ending, &item);
        if (!is_new) entry->second = nullptr;
      }
    }
  }

  /// Null unless exactly one image ends as the name does.
  Dataset::Item* find(const std::string& name) const {
    for (const std::string& ending : endings_of(name)) {
      if (const auto found = by_ending_.find(ending); found != by_ending_.end())
        return found->second;
    }
    return nullptr;
  }

 private:
  // The longest comes first.
  static std::vector<std::string> endings_of(const std::string& path) {
    std::vector<std::string> endings{lower_case(path)};
    for (std::size_t slash = 0; (slash = endings.back().find('/')) != std::string::npos;)
      endings.push_back(endings.back().substr(slash + 1));
    return endings;
  }

  std::map<std::string, Dataset::Item*> by_ending_;
};

void read_split_lists(Dataset& data) {
  const std::vector<std::string> lists = split_lists(data);
  if (lists.empty()) return;
  const ItemIndex index(data.items);
  std::vector<std::string> used;
  for (const std::string& list : lists) {
    for (const TextLine& line : read_text_lines(data.path(list))) {
      Dataset::Item* item = index.find(listed_name(line.text));
      if (item == nullptr) item = index.find(line.text.substr(0, line.text.find_first_of(" \t,;")));
      if (item == nullptr) continue;
      item->split = split_named(stem_of(list));
      if (used.empty() || used.back() != list) used.push_back(list);
    }
  }
  LOG_IF(INFO, !used.empty()) << "The splits are those of " << join(used, ", ") << '.';
  if (data.part(Split::kTrain).items.empty()) return;
  std::vector<std::string> unlisted;
  std::erase_if(data.items, [&](const Dataset::Item& item) {
    if (!item.split) unlisted.push_back(item.image);
    return !item.split;
  });
  warn_of_left_out(unlisted, "in none of those lists");
}

// Ultralytics' file may give any folders for the splits.
void read_yaml_splits(Dataset& data) {
  const auto file = std::ranges::find_if(data.files, LabelMapFile::is_yaml);
  if (file == data.files.end()) return;
  for (const Split split : {Split::kTrain, Split::kVal, Split::kTest}) {
    for (const std::string& given :
         yaml_paths(data.path(*file), kSplitNames[static_cast<int>(split)])) {
      const std::string folder = concat('/', trim(given, "./"), '/');
      for (Dataset::Item& item : data.items) {
        if (!item.split && ('/' + item.image).find(folder) != std::string::npos) item.split = split;
      }
    }
  }
}

}  // namespace

void settle_splits(Dataset& data) {
  read_yaml_splits(data);
  if (std::ranges::none_of(data.items,
                           [](const Dataset::Item& item) { return item.split.has_value(); }))
    read_split_lists(data);
  for (Dataset::Item& item : data.items) item.split = item.split.value_or(Split::kTrain);
}

bool ensure_validation(Dataset& data) {
  constexpr double kMostImages = 5000;
  if (data.part(Split::kTrain).items.empty()) {
    LOG(WARNING) << "No image is marked for training, so all are taken for it.";
    for (Dataset::Item& item : data.items) item.split = Split::kTrain;
  }
  if (!data.part(Split::kVal).items.empty()) return false;
  std::map<int, std::multimap<std::uint64_t, Dataset::Item*>> by_class;
  for (Dataset::Item& item : data.items) {
    if (item.split == Split::kTrain)
      by_class[item.label].emplace(Random(0).derive(item.image).bits(0), &item);
  }
  const double share = min(0.2, kMostImages / static_cast<double>(data.items.size()));
  for (const auto& [label, items] : by_class) {
    auto wanted = min<Index>(max<Index>(std::lround(share * static_cast<double>(items.size())), 1),
                             std::ssize(items) - 1);
    for (auto item = items.begin(); wanted-- > 0; ++item) item->second->split = Split::kVal;
  }
  return true;
}

}  // namespace caffe
