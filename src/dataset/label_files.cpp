#include <algorithm>
#include <filesystem>
#include <set>

#include "data/annotations/annotated_list.hpp"
#include "dataset/layouts.hpp"
#include "dataset/mask_census.hpp"

namespace caffe {
namespace {

// Tries a few of the label files, spread over all. If most fail, it gives the first one's error.
template <class Try>
std::string objection_to(const Pairs& pairs, const Try& attempt) {
  constexpr Index kTried = 8;
  Problems problems;
  Index position = 0;
  Index margin = 0;
  for (const auto& [image, labels] : pairs) {
    if (position++ % divide_up(std::ssize(pairs), kTried) != 0) continue;
    margin += tolerate(&problems, [&, &label = labels[0]] { attempt(label); }) ? 1 : -1;
  }
  return margin < 0 ? problems.messages()[0] : "";
}

void add_pairs(LabelFiles& all, const Pairs& pairs, const std::string& objection) {
  if (all.objection.empty()) all.objection = objection;
  if (!objection.empty()) return;
  for (const auto& [image, labels] : pairs)
    std::ranges::copy(labels, std::back_inserter(all.pairs[image]));
}

// A file_name may fit images in several splits. The file's own folder, or its split, then decides.
Pairs pair_with_coco(const CocoFile& coco, const std::string& file,
                     const std::vector<std::string>& images) {
  std::multimap<std::string, const std::string*> by_name;
  for (const std::string& image : images)
    by_name.emplace(std::filesystem::path(image).filename(), &image);
  std::map<std::string, int> listings;
  for (const CocoFile::Image& listed : coco.images)
    ++listings[std::filesystem::path(normal_path(listed.file_name)).filename()];
  const std::optional<Split> split = split_named(file);
  Pairs pairs;
  for (const CocoFile::Image& listed : coco.images) {
    const std::filesystem::path name = normal_path(listed.file_name);
    const std::string* best = nullptr;
    const auto nearness = [&](const std::string& image) {
      return std::pair(split_by_folder(image) == split,
                       std::ranges::mismatch(image, file).in1 - image.begin());
    };
    // Some tools state the folders of their own machine.
    const bool is_unique = by_name.count(name.filename()) == 1 && listings[name.filename()] == 1;
    for (auto [image, end] = by_name.equal_range(name.filename()); image != end; ++image) {
      if ((is_unique || ('/' + *image->second).ends_with('/' + name.string())) &&
          (best == nullptr || nearness(*image->second) > nearness(*best)))
        best = image->second;
    }
    if (best != nullptr) pairs[*best] = {file};
  }
  if (pairs.empty()) {
    fail(coco.path, " lists ", counted(coco.images.size(), "image"), ", and none is in the folder",
         coco.images.empty() ? "" : concat(": the first is ", quote(coco.images[0].file_name)));
  }
  if (std::ranges::all_of(coco.images,
                          [](const auto& image) { return image.annotations.marks.empty(); }))
    fail(coco.path, " has no boxes");
  return pairs;
}

}  // namespace

LabelFiles find_masks(const Dataset& data, const std::vector<std::string>& images,
                      const std::string& part) {
  std::set<std::string> masks;
  for (const std::string& image : named_after_neighbours(images)) masks.insert(image);
  std::vector<std::string> others;
  LabelFiles found;
  std::vector<std::string> wanted;
  for (const std::string& image : images) {
    const bool has_part = image.find(part) != std::string::npos;
    const bool is_mask =
        masks.contains(image) || is_named_as_labels(image) || (has_part && !part.empty());
    (is_mask ? found.files : others).push_back(image);
    if (is_mask && has_part) wanted.push_back(image);
  }
  const Pairs pairs = pair_by_name(others, wanted);
  add_pairs(found, pairs, objection_to(pairs, [&](const std::string& mask) {
              if (!looks_like_mask(data.path(mask)))
                fail(mask, " is named like a mask, but looks like a photo");
            }));
  if (pairs.empty() && !wanted.empty()) {
    found.objection = concat(wanted[0], " is named like a mask, but no image has its name",
                             others.empty() ? "" : concat(" (the first is ", others[0], ")"));
  }
  return found;
}

LabelFiles find_annotations(const Dataset& data, const std::vector<std::string>& images,
                            const std::string& part) {
  LabelFiles found;
  for (const char* extension : {".xml", ".txt", ".json"}) {
    std::vector<std::string> files;
    std::ranges::copy_if(data.files, std::back_inserter(files), [&](const std::string& file) {
      return extension_of(file) == extension && file.find(part) != std::string::npos;
    });
    const Pairs pairs = pair_by_name(images, files);
    add_pairs(found, pairs, objection_to(pairs, [&](const std::string& file) {
                read_annotation_file(data.path(file), "");
              }));
    if (extension != std::string_view(".json") || !pairs.empty()) continue;
    for (const std::string& file : files) {
      Problems problems;
      if (!tolerate(&problems, [&] {
            add_pairs(found, pair_with_coco(read_coco(data.path(file)), file, images), "");
          }))
        add_pairs(found, {}, problems.messages()[0]);
    }
  }
  return found;
}

}  // namespace caffe
