#include "layers/detection/detection_saver.hpp"

#include <glog/logging.h>

#include <array>
#include <filesystem>
#include <utility>

#include "core/all_gather.hpp"
#include "format/files.hpp"
#include "format/label_map.hpp"

namespace caffe {

bool DetectionSaver::is_complete(const Settings& block) {
  const std::array fields{"output_directory", "label_map_file", "name_size_file"};
  const auto* missing =
      std::ranges::find_if(fields, [&](const char* field) { return block.text(field).empty(); });
  if (missing != fields.end())
    block.location().warn("save_output_param has no effect without ", *missing);
  return missing == fields.end();
}

std::unique_ptr<DetectionSaver> DetectionSaver::open(const Settings& block,
                                                     const DetectionRules& rules,
                                                     bool shares_tests) {
  for (const char* field : {"label_map_file", "name_size_file"}) {
    std::error_code absent;
    if (std::filesystem::exists(block.text(field), absent)) continue;
    block.location(field).warn("no detections are saved, since the ", field, ' ', block.text(field),
                               " does not exist");
    return nullptr;
  }
  return std::make_unique<DetectionSaver>(block, rules, shares_tests);
}

DetectionSaver::DetectionSaver(const Settings& block, const DetectionRules& rules,
                               bool shares_tests)
    : location_(block.location()),
      format_(
          static_cast<DetectionFormat>(block.choice("output_format", {"VOC", "COCO", "ILSVRC"}))),
      prefix_(concat(block.text("output_directory"), '/', block.text("output_name_prefix"))),
      images_(block),
      wanted_(block.has("num_test_image") ? block.at_least("num_test_image", 1) : images_.size()),
      shares_tests_(shares_tests) {
  if (wanted_ > images_.size()) {
    block.location("num_test_image")
        .warn("num_test_image is ", wanted_, ", but ", block.text("name_size_file"), " lists only ",
              images_.size(), " images; those are saved");
    wanted_ = images_.size();
  }
  name_classes(block, rules);
}

void DetectionSaver::prepare_files() const {
  location_.with_context([&] { prepare_folder(folder_of(prefix_)); });
}

void DetectionSaver::name_classes(const Settings& block, const DetectionRules& rules) {
  const SourceLocation location = block.location("label_map_file");
  const LabelMapFile map =
      location.with_context([&] { return LabelMapFile::read(block.text("label_map_file")); });
  std::vector<std::string> unnamed;
  for (Index label = 0; label < rules.classes; ++label) {
    if (label == rules.background) continue;
    const auto* item = map.with_label(static_cast<int>(label));
    classes_[label] = item != nullptr ? item->name : unnamed.emplace_back(concat(label));
  }
  if (!unnamed.empty() && format_ != DetectionFormat::kIlsvrc) {
    location.warn(block.text("label_map_file"),
                  " has no names for some labels, so they are saved as ", quote_some(unnamed, 3));
  }
}

void DetectionSaver::add(Index pass, Index batch_size, const std::vector<DetectionRow>& rows) {
  position_.move_to(pass, batch_size);
  for (Index image = 0; image < batch_size; ++image)
    unshared_.push_back({position_.first + image, {.label = -1}});
  for (const DetectionRow& row : rows) {
    if (ops::is_used(row))
      unshared_.push_back({position_.first + static_cast<Index>(row.image), row});
  }
  if (!shares_tests_) take(std::exchange(unshared_, {}));
}

void DetectionSaver::end_test(Collective* ranks) {
  std::vector<Entry> entries = all_gather_items(ranks, std::exchange(unshared_, {}));
  run_collectively(ranks, [&] {
    if (shard_of(ranks).rank > 0) return;
    location_.with_context([&] { take(std::move(entries)); });
    // What a complete test leaves over must not end up beside the results of later weights.
    if (std::exchange(saved_in_test_, false)) return gathered_.clear();
    location_.warn("no detections are saved yet, since only ", gathered_.size(), " of the ",
                   wanted_, " images have been tested");
  });
}

void DetectionSaver::take(std::vector<Entry> entries) {
  std::ranges::stable_sort(entries, {}, &Entry::position);
  for (auto entry = entries.begin(); entry != entries.end();) {
    const Index position = entry->position;
    const Index line = position % images_.size();
    std::vector<SavedDetection> detections;
    for (++entry; entry != entries.end() && entry->position == position; ++entry) {
      const DetectionRow& row = entry->row;
      // A box that is not finite would make the file unreadable.
      const Box box = images_.originals[line].pixels(row.box);
      if (std::isfinite(box.width() + box.height() + row.score))
        detections.push_back(
            {images_.names[line], static_cast<Index>(row.label), row.score, SavedBox(box)});
    }
    if (line < wanted_) gathered_[line] = std::move(detections);
    if (std::ssize(gathered_) < wanted_) continue;
    save();
    gathered_.clear();
    saved_in_test_ = true;
  }
}

void DetectionSaver::save() const {
  prepare_files();
  std::vector<SavedDetection> all;
  for (const auto& [line, detections] : gathered_)
    all.insert(all.end(), detections.begin(), detections.end());
  for (const auto& [ending, bytes] : detection_files(format_, all, classes_))
    write_file(prefix_ + ending, bytes);
  LOG(INFO) << "Saved " << counted(all.size(), "detection") << " in " << counted(wanted_, "image")
            << " to " << folder_of(prefix_);
}

}  // namespace caffe
