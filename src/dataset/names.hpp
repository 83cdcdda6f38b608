// What the words in a file's path say about it. Paths are relative to the data set's folder.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace caffe {

enum class Split { kTrain, kVal, kTest };
inline const std::vector<std::string> kSplitNames = {"train", "val", "test"};

/// The runs of letters and of digits, in lower case. A capital after a small letter starts a word.
std::vector<std::string> words_of(const std::string& name);
bool has_word(const std::string& name, const std::vector<std::string>& words);

std::vector<std::string> folders_of(const std::string& path);
std::string stem_of(const std::string& path);
/// In lower case, with its dot.
std::string extension_of(const std::string& path);

/// As in "train2017", "valid" or "testannot".
std::optional<Split> split_named(const std::string& name);
/// The words that say more than that, such as "dog" in "dog_train_list_2017".
std::vector<std::string> words_beside_split(const std::string& name);
/// The innermost folder that names a split decides.
std::optional<Split> split_by_folder(const std::string& path);

/// What a file or folder holds, as in "JPEGImages" and "gtFine".
enum class Content { kImages, kLabels };
std::optional<Content> content_named(const std::string& name);
/// Whether the file's own name, or else the innermost folder that says anything, speaks of labels.
bool is_named_as_labels(const std::string& path);

/// All files below the folder, sorted. It leaves out what is hidden, what archivers and file
/// servers add, and the projects that `caffe init` has written there.
std::vector<std::string> files_below(const std::string& folder);
/// Likewise, but only the folder's own.
std::vector<std::string> files_in(const std::string& folder);

}  // namespace caffe
