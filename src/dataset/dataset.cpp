#include "dataset/dataset.hpp"

#include <glog/logging.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>

#include "data/image_file.hpp"
#include "dataset/layouts.hpp"
#include "dataset/mask_census.hpp"
#include "dataset/splits.hpp"

namespace caffe {
namespace {

using Task = Dataset::Task;

std::vector<std::string> images_among(std::vector<std::string> files) {
  std::erase_if(files, std::not_fn(has_image_extension));
  return files;
}

std::vector<std::string> without(const std::vector<std::string>& sorted,
                                 const std::vector<std::string>& some) {
  std::vector<std::string> rest;
  std::ranges::set_difference(sorted, some, std::back_inserter(rest));
  return rest;
}

Dataset open_folder(const std::string& folder) {
  if (std::error_code absent; std::filesystem::is_regular_file(folder, absent))
    fail(folder, " is a file; give the folder that holds both the images and their labels");
  Dataset data{std::string(folder.size() > 1 ? trim_right(folder, "/") : folder),
               files_below(folder)};
  std::vector<std::string> foreign;
  std::ranges::copy_if(data.files, std::back_inserter(foreign), [](const std::string& file) {
    return has_word(extension_of(file),
                    {"gif", "heic", "heif", "avif", "jxl", "psd", "dcm", "nii", "npy"});
  });
  warn_of_left_out(foreign, "in a format that must first be converted, to PNG for example");
  if (images_among(data.files).empty()) {
    fail("the folder ", folder, " holds no images",
         data.files.empty() ? "" : concat(", only such files as ", quote_some(data.files, 3)));
  }
  return data;
}

// Public data sets come with further masks and files, which are not about classes.
const std::string& only_one(const std::string& image, std::vector<std::string>& labels) {
  const auto is_secondary = [](const std::string& file) {
    return has_word(file, {"object", "instance", "color", "colour", "rgb", "keypoints"});
  };
  if (!std::ranges::all_of(labels, is_secondary)) std::erase_if(labels, is_secondary);
  if (labels.size() > 1) {
    fail("the layout is ambiguous: the labels of ", image, " may be ", labels[0], " or ", labels[1],
         "; give -labels with a part of the path that only the right files have");
  }
  return labels[0];
}

void take_pairs(Dataset& data, Task task, Pairs pairs, const std::vector<std::string>& images) {
  std::vector<std::string> alone;
  for (const std::string& image : images) {
    if (!pairs.contains(image)) {
      alone.push_back(image);
      continue;
    }
    const std::string& labels = only_one(image, pairs[image]);
    std::optional<Split> split = split_by_folder(image);
    // One COCO file holds many images, and its name may tell their split.
    if (const bool is_shared = extension_of(labels) == ".json" && stem_of(labels) != stem_of(image);
        is_shared && split_named(stem_of(labels)))
      split = split_named(stem_of(labels));
    data.items.push_back({image, labels, 0, split ? split : split_by_folder(labels)});
  }
  data.task = task;
  warn_of_left_out(
      alone, task == Task::kSegment
                 ? "without a mask"
                 : "without an annotation file (an empty .txt says that an image has no objects)");
  const std::map<std::string, std::string> forms{
      {".xml", "VOC annotations"}, {".txt", "YOLO annotations"}, {".json", "COCO annotations"}};
  data.layout = task == Task::kSegment ? "masks" : forms.at(extension_of(data.items[0].labels));
}

// Two folders may be images and masks rather than two classes, if their own names say so or their
// files have the same names.
void refuse_unnamed_masks(const Dataset& data) {
  if (data.class_folders.size() != 2) return;
  std::array<std::map<std::string, std::string>, 2> by_stem;
  for (const Dataset::Item& item : data.items)
    by_stem[item.label][stem_of(item.image)] = item.image;
  const auto shared = std::ranges::count_if(
      by_stem[0], [&](const auto& each) { return by_stem[1].contains(each.first); });
  if (2 * shared <= std::ssize(by_stem[0]) &&
      std::ranges::none_of(data.class_folders,
                           [](const std::string& name) { return content_named(name).has_value(); }))
    return;
  constexpr int kTried = 3;
  std::array<int, 2> masks{};
  Problems reported_later;
  for (const int label : {0, 1}) {
    auto file = by_stem[label].begin();
    for (int i = 0; i < kTried && file != by_stem[label].end(); ++i, ++file)
      tolerate(&reported_later,
               [&] { masks[label] += looks_like_mask(data.path(file->second)) ? 1 : 0; });
  }
  if (std::abs(masks[0] - masks[1]) < kTried) return;
  const std::string& folder = data.class_folders[masks[0] > 0 ? 0 : 1];
  fail("the layout is ambiguous: ", quote(data.class_folders[0]), " and ",
       quote(data.class_folders[1]), " may be classes, but the files in ", quote(folder),
       " look like masks; give -task classify, or -labels ", folder,
       "/ if each has its image's name or number");
}

// The label files that lie beside their images.
std::vector<std::string> neighbours(const Pairs& pairs) {
  std::set<std::string> found;
  for (const auto& [image, labels] : pairs) {
    for (const std::string& label : labels) {
      if (folders_of(label) == folders_of(image)) found.insert(label);
    }
  }
  return {found.begin(), found.end()};
}

// Among class folders, a few files may be named like labels by chance.
bool are_stray(const Pairs& pairs, const std::vector<std::string>& images) {
  std::set<std::string> folders;
  for (const std::string& image : images) {
    const std::vector<std::string> own = folders_of(image);
    if (!own.empty() && !split_named(own.back())) folders.insert(own.back());
  }
  return folders.size() > 1 && 4 * pairs.size() < images.size() &&
         neighbours(pairs).size() >= pairs.size();
}

void take_class_folders(Dataset& data, const std::vector<std::string>& images,
                        const LayoutHints& hints, std::vector<std::string> objections) {
  const bool may_classify =
      hints.task.value_or(Task::kClassify) == Task::kClassify && hints.labels.empty();
  const std::string objection = may_classify ? sort_into_classes(data, images) : "";
  std::erase(objections, "");
  if (may_classify && objection.empty()) {
    data.layout = "class folders";
    if (!hints.task) refuse_unnamed_masks(data);
    return;
  }
  if (objections.empty() && hints.task != Task::kClassify) {
    objections.push_back(concat(
        hints.task == Task::kSegment
            ? "no mask is named after an image (polygons must first be exported as masks)"
            : "no mask, VOC or YOLO file is named after an image, and no COCO file lists any",
        hints.labels.empty() ? ""
                             : concat(", among the paths that contain ", quote(hints.labels))));
  }
  if (may_classify) objections.push_back(objection);
  fail("cannot find the labels in ", data.root, ": ", join(objections, "; "));
}

}  // namespace

Dataset Dataset::part(Split split) const {
  Dataset some{.root = root, .task = task, .layout = layout, .class_folders = class_folders};
  std::ranges::copy_if(items, std::back_inserter(some.items),
                       [&](const Item& item) { return item.split == split; });
  return some;
}

ImageList Dataset::list_of(std::string Item::*file) const {
  ImageList list{root, root + '/'};
  for (const Item& item : items) list.entries.push_back({item.*file, 0, item.label});
  return list;
}

Dataset find_dataset(const std::string& folder, const LayoutHints& hints) {
  Dataset data = open_folder(folder);
  const std::vector<std::string> all = images_among(data.files);
  const auto is_wanted = [&](Task task) { return hints.task.value_or(task) == task; };
  LabelFiles masks;
  Problems harmless;  // to a classifier
  tolerate(hints.task == Task::kClassify ? &harmless : nullptr,
           [&] { masks = find_masks(data, all, is_wanted(Task::kSegment) ? hints.labels : ""); });
  const std::vector<std::string> images = masks.pairs.empty() ? all : without(all, masks.files);
  LabelFiles boxes =
      is_wanted(Task::kDetect) ? find_annotations(data, images, hints.labels) : LabelFiles();
  for (LabelFiles* found : {&masks, &boxes}) {
    if (!hints.task && hints.labels.empty() && are_stray(found->pairs, all)) found->pairs.clear();
  }
  const bool has_masks = is_wanted(Task::kSegment) && !masks.pairs.empty();
  if (has_masks && !boxes.pairs.empty()) {
    fail("the layout is ambiguous: ", data.root, " has both masks, such as ",
         masks.pairs.begin()->second[0], ", and boxes, such as ", boxes.pairs.begin()->second[0],
         "; give -task segment or -task detect");
  }
  if (has_masks) {
    take_pairs(data, Task::kSegment, masks.pairs, images);
  } else if (!boxes.pairs.empty()) {
    take_pairs(data, Task::kDetect, boxes.pairs, images);
  } else {
    const std::vector<std::string> beside_images = neighbours(masks.pairs);
    warn_of_left_out(beside_images, "taken for masks");
    take_class_folders(data, without(all, beside_images), hints,
                       {is_wanted(Task::kSegment) ? masks.objection : "", boxes.objection});
  }
  settle_splits(data);
  return data;
}

Dataset pair_folders(const std::string& images, const std::string& masks) {
  const Dataset of_images = open_folder(images);
  const Dataset of_masks = open_folder(masks);
  const std::vector<std::string> names = images_among(of_images.files);
  Pairs pairs = pair_by_name(names, images_among(of_masks.files));
  if (pairs.empty())
    fail("no file in ", masks, " is named after one in ", images, ", such as ", names[0]);
  Dataset data;
  take_pairs(data, Task::kSegment, std::move(pairs), names);
  for (Dataset::Item& item : data.items) {
    item = {std::filesystem::absolute(of_images.path(item.image)).relative_path(),
            std::filesystem::absolute(of_masks.path(item.labels)).relative_path(), 0,
            Split::kTrain};
  }
  return data;
}

std::vector<std::string> find_pictures(const std::string& folder) {
  Dataset data{std::string(trim_right(folder, "/")), files_in(folder)};
  if (images_among(data.files).empty()) data = open_folder(folder);
  std::vector<std::string> images = images_among(data.files);
  Problems unpaired;
  tolerate(&unpaired, [&] {
    const LabelFiles masks = find_masks(data, images, "");
    if (masks.pairs.empty()) return;
    LOG(INFO) << "Passing over " << counted(masks.files.size(), "mask") << ": "
              << quote_some(masks.files, 3);
    images = without(images, masks.files);
  });
  for (std::string& image : images) image = data.path(image);
  return images;
}

void warn_of_left_out(const std::vector<std::string>& images, std::string_view why) {
  LOG_IF(WARNING, !images.empty()) << "Leaving out " << counted(images.size(), "image") << ' '
                                   << why << ": " << quote_some(images, 3);
}

}  // namespace caffe
