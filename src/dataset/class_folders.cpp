#include <glog/logging.h>

#include <algorithm>
#include <functional>
#include <set>

#include "dataset/layouts.hpp"

namespace caffe {
namespace {

struct PlacedImage {
  Dataset::Item item;
  std::vector<std::string> folders;  // without those that name splits
};

// A class may be called "train" or "test tube". Splits are named alike, and have few other
// neighbours.
bool are_splits(const std::set<std::string>& siblings) {
  Index named = 0;
  std::set<Split> splits;
  std::set<std::vector<std::string>> other_words;
  for (const std::string& name : siblings) {
    if (const std::optional<Split> split = split_named(name)) {
      ++named;
      splits.insert(*split);
      other_words.insert(words_beside_split(name));
    }
  }
  if (named == std::ssize(siblings)) return other_words.size() == 1 || splits.size() > 1;
  return other_words.size() == 1 && splits.size() > 1 && 2 * named >= std::ssize(siblings);
}

std::vector<PlacedImage> place_images(const std::vector<std::string>& images) {
  std::map<std::string, std::set<std::string>> subfolders;
  for (const std::string& image : images) {
    std::string parent;
    for (const std::string& folder : folders_of(image)) {
      subfolders[parent].insert(folder);
      parent += folder + '/';
    }
  }
  std::set<std::string> parents_of_splits;
  for (const auto& [parent, children] : subfolders) {
    if (are_splits(children)) parents_of_splits.insert(parent);
  }
  std::vector<PlacedImage> placed;
  for (const std::string& image : images) {
    PlacedImage& own = placed.emplace_back(PlacedImage{{image}});
    std::string parent;
    for (const std::string& folder : folders_of(image)) {
      const std::optional<Split> split =
          parents_of_splits.contains(parent) ? split_named(folder) : std::nullopt;
      split ? void(own.item.split = split) : own.folders.push_back(folder);
      parent += folder + '/';
    }
  }
  return placed;
}

std::set<std::string> folders_at(const std::vector<PlacedImage>& images, std::size_t depth) {
  std::set<std::string> names;
  for (const PlacedImage& image : images) {
    if (depth < image.folders.size()) names.insert(image.folders[depth]);
  }
  return names;
}

// As in train/cats and val/Cats.
void spell_as_in_training(std::vector<PlacedImage>& images) {
  std::set<std::string> trained;
  for (const PlacedImage& image : images) {
    if (image.item.split == Split::kTrain)
      trained.insert(image.folders.begin(), image.folders.end());
  }
  std::map<std::string, std::string> spellings;
  for (const std::string& name : trained) spellings.emplace(lower_case(name), name);
  for (PlacedImage& image : images) {
    for (std::string& name : image.folders) {
      if (!trained.contains(name) && spellings.contains(lower_case(name)))
        name = spellings[lower_case(name)];
    }
  }
}

}  // namespace

std::string sort_into_classes(Dataset& data, const std::vector<std::string>& images) {
  std::vector<PlacedImage> placed = place_images(images);
  const auto has_split = [](const PlacedImage& image) { return image.item.split.has_value(); };
  std::vector<std::string> outside;
  if (std::ranges::any_of(placed, has_split)) {
    for (const PlacedImage& image : placed) {
      if (!has_split(image)) outside.push_back(image.item.image);
    }
    std::erase_if(placed, std::not_fn(has_split));
  }
  spell_as_in_training(placed);
  std::size_t depth = 0;
  while (folders_at(placed, depth).size() == 1) ++depth;
  const std::set<std::string> classes = folders_at(placed, depth);
  if (classes.empty())
    return concat("its images do not lie in two or more class folders (the first is ", images[0],
                  ")");
  for (const std::string& name : classes) {
    if (name != "images" && name != "JPEGImages") continue;
    return concat("the folder ", name, " is not taken for a class");
  }

  data.class_folders.assign(classes.begin(), classes.end());
  for (PlacedImage& image : placed) {
    if (depth >= image.folders.size()) {
      outside.push_back(image.item.image);
      continue;
    }
    image.item.label =
        static_cast<int>(std::ranges::lower_bound(data.class_folders, image.folders[depth]) -
                         data.class_folders.begin());
    data.items.push_back(image.item);
  }
  warn_of_left_out(outside, "in no class folder");
  if (const std::set<std::string> deeper = folders_at(placed, depth + 1); deeper.size() > 1) {
    LOG(WARNING) << "Folders within a class folder, such as " << quote(*deeper.begin())
                 << ", count as part of that class.";
  }
  return "";
}

}  // namespace caffe
