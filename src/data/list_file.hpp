// The one reader of list files. It takes them as people save them: any line ending, byte order
// marks, blank lines, stray spaces, spaces within paths, quotes around paths, backslashes.
// Paths are relative to the working folder or, if the files are not there, to the list's.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/host_device.hpp"
#include "core/problems.hpp"

namespace caffe {

struct ImageList {
  struct Entry {
    std::string name;  ///< as written
    int line;          ///< 0 if the file is not a list of lines
    int label = 0;
    std::vector<int> sequence;
  };

  /// One path on each line.
  static ImageList read_paths(const std::string& file, std::string root);
  /// The same, but a line that names no file is cut to its first column.
  static ImageList read_first_paths(const std::string& file, std::string root);
  /// Any number of paths on each line, unless the whole line names a file.
  static ImageList read_words(const std::string& file);
  /// The images in a folder, by name.
  static ImageList read_folder(const std::string& folder);
  /// A path and then a class number on each line, separated by spaces, a comma or a semicolon. Bad
  /// lines go to `problems`, if given, and are left out.
  static ImageList read_labelled(const std::string& file, std::string root,
                                 Problems* problems = nullptr);
  /// A path and then one or more class numbers, none of them the `blank`.
  static ImageList read_sequences(const std::string& file, std::string root,
                                  std::optional<int> blank, Problems* problems = nullptr);
  /// Two paths on each line, as two lists.
  static std::pair<ImageList, ImageList> read_pairs(const std::string& file, std::string root,
                                                    Problems* problems = nullptr);
  /// An image and its annotation file on each line, as two lists. For a line that has only an
  /// image, the second name is empty.
  static std::pair<ImageList, ImageList> read_annotated(const std::string& file, std::string root,
                                                        Problems* problems = nullptr);
  /// The `names` that were found in a `file` of another kind.
  static ImageList of(const std::string& file, std::string root,
                      const std::vector<std::string>& names);

  Index size() const { return std::ssize(entries); }
  std::string path(Index i) const;
  /// For messages: "images/a.png (train.txt:12)".
  std::string describe(Index i) const;

  /// Fails at the first entry that has no file, and says how many more there are.
  void require_files() const;

  std::string file;
  std::string root;
  std::vector<Entry> entries;
};

}  // namespace caffe
