#include "dataset/names.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "core/error.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

const std::array<Words, 3> kSplitWords{{{"train", "training", "trainval", "trainset"},
                                        {"val", "valid", "validation", "valset", "dev"},
                                        {"test", "testing", "testset"}}};
const Words kImageWords = {"image",  "images",  "img",      "imgs",  "jpegimages", "photo",
                           "photos", "picture", "pictures", "input", "inputs"};
const Words kLabelWords = {"mask",        "masks",        "label",         "labels", "annotation",
                           "annotations", "annot",        "anno",          "ann",    "anns",
                           "gt",          "gts",          "groundtruth",   "truth",  "seg",
                           "segs",        "segmentation", "segmentations", "target", "targets",
                           "trimap",      "trimaps",      "manual",        "lab",    "lbl"};

enum class Letter { kOther, kDigit, kSmall, kCapital };

Letter kind_of(char c) {
  if (c >= '0' && c <= '9') return Letter::kDigit;
  if (c >= 'A' && c <= 'Z') return Letter::kCapital;
  return (c >= 'a' && c <= 'z') || (c & 0x80) != 0 ? Letter::kSmall : Letter::kOther;
}

// That includes the projects and previews that Doppio has written there.
bool is_clutter(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  std::error_code absent;
  const auto has = [&](const char* file) { return fs::exists(entry.path() / file, absent); };
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" ||
         name == "$RECYCLE.BIN" ||
         (entry.is_directory(absent) &&
          ((has("solver.prototxt") && has("lists")) || (has("index.html") && has("train_00.jpg"))));
}

std::vector<fs::directory_entry> entries_of(const fs::path& folder) {
  std::vector<fs::directory_entry> entries;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (!is_clutter(entry)) entries.push_back(entry);
  }
  if (error) fail_system("read the folder", folder, error.value());
  return entries;
}

// `above` has the folders that lead here, so that a link back to one is not followed.
void gather(const fs::path& folder, const std::string& prefix, std::set<fs::path> above,
            Words& files) {
  std::error_code dangling;
  if (!above.insert(fs::canonical(folder, dangling)).second) return;
  for (const fs::directory_entry& entry : entries_of(folder)) {
    const std::string name = prefix + entry.path().filename().string();
    entry.is_directory(dangling) ? gather(entry.path(), name + '/', above, files)
                                 : files.push_back(name);
  }
}

}  // namespace

Words words_of(const std::string& name) {
  Words words;
  Letter last = Letter::kOther;
  for (const char c : name) {
    const Letter kind = kind_of(c);
    const bool goes_on = kind == last || (kind == Letter::kSmall && last == Letter::kCapital);
    last = kind;
    if (kind == Letter::kOther) continue;
    (goes_on ? words.back() : words.emplace_back()) += c;
  }
  std::ranges::transform(words, words.begin(), lower_case);
  // As in "trainannot".
  for (std::size_t i = 0; i < words.size(); ++i) {
    for (const std::string& split : kSplitNames) {
      const std::string rest = words[i].starts_with(split) ? words[i].substr(split.size()) : "";
      if (std::ranges::count(kLabelWords, rest) + std::ranges::count(kImageWords, rest) == 0)
        continue;
      words[i] = split;
      words.push_back(rest);
    }
  }
  return words;
}

bool has_word(const std::string& name, const Words& words) {
  const Words own = words_of(name);
  return std::ranges::find_first_of(own, words) != own.end();
}

Words folders_of(const std::string& path) { return split(fs::path(path).parent_path(), '/'); }
std::string stem_of(const std::string& path) { return fs::path(path).stem(); }
std::string extension_of(const std::string& path) { return lower_case(fs::path(path).extension()); }

std::optional<Split> split_named(const std::string& name) {
  for (const Split split : {Split::kTrain, Split::kVal, Split::kTest}) {
    if (has_word(name, kSplitWords[static_cast<int>(split)])) return split;
  }
  return std::nullopt;
}

Words words_beside_split(const std::string& name) {
  Words words = words_of(name);
  std::erase_if(words, [](const std::string& word) {
    return split_named(word) || content_named(word) == Content::kImages ||
           kind_of(word[0]) == Letter::kDigit ||
           has_word(word, {"list", "split", "autosplit", "set", "data", "dataset"});
  });
  return words;
}

std::optional<Split> split_by_folder(const std::string& path) {
  std::optional<Split> innermost;
  for (const std::string& folder : folders_of(path)) {
    if (const std::optional<Split> split = split_named(folder)) innermost = split;
  }
  return innermost;
}

std::optional<Content> content_named(const std::string& name) {
  if (has_word(name, kLabelWords)) return Content::kLabels;
  return has_word(name, kImageWords) ? std::optional(Content::kImages) : std::nullopt;
}

bool is_named_as_labels(const std::string& path) {
  Content innermost = Content::kImages;
  for (const std::string& folder : folders_of(path))
    innermost = content_named(folder).value_or(innermost);
  return innermost == Content::kLabels || content_named(stem_of(path)) == Content::kLabels;
}

Words files_in(const std::string& folder) {
  Words files;
  for (const fs::directory_entry& entry : entries_of(folder)) {
    if (std::error_code dangling; !entry.is_directory(dangling))
      files.push_back(entry.path().filename());
  }
  std::ranges::sort(files);
  return files;
}

Words files_below(const std::string& folder) {
  Words files;
  gather(folder, "", {}, files);
  std::ranges::sort(files);
  return files;
}

}  // namespace caffe
