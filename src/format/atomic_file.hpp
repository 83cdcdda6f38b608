#pragma once

#include <string>
#include <string_view>

namespace caffe {

/// The unfinished form of a file or folder: FOLDER/.NAME.partial, hidden from patterns such as
/// snapshot_*. Its writer holds a lock on it, so one that a killed process left is taken over by
/// the next writer of that name. It is removed unless it is published.
class AtomicFile {
 public:
  enum class Kind { kFile, kFolder };

  /// Waits for another writer of a file, and fails if a folder has one. What is in it is left
  /// there.
  AtomicFile(const std::string& target, Kind kind);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& path() const { return path_; }
  /// Replaces a file's contents, syncs them, and gives it its final name.
  void publish_file(std::string_view bytes);

  /// Removes the abandoned drafts of all files whose paths start like this.
  static void sweep(const std::string& prefix);

 private:
  std::string target_, path_;
  int descriptor_ = -1;
  bool published_ = false;
};

/// Renames, durably.
void publish(const std::string& finished, const std::string& path);

/// Returns the system's error code, or 0.
int write_all(int descriptor, std::string_view bytes);

}  // namespace caffe
