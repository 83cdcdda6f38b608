#pragma once

#include <string>
#include <string_view>

#include "caffe/error.hpp"

namespace caffe {

class AlreadyBeingWritten : public Error {
 public:
  using Error::Error;
};

/// A file or folder that is written under a temporary name, FOLDER/.NAME.partial, which is hidden
/// from patterns such as snapshot_*. The writer holds a lock on it, so the next writer can take
/// over one that a killed process left. It is removed unless it is published.
class AtomicFile {
 public:
  enum class Kind { kFile, kFolder, kLock };  ///< the last is a file that is only ever held

  /// If another process is writing the target, this waits for a file, and fails otherwise. It
  /// does not clear what an earlier writer left.
  AtomicFile(const std::string& target, Kind kind);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::string& path() const { return path_; }
  /// Replaces a file's contents, syncs them, and gives it its final name.
  void publish_file(std::string_view bytes);

  /// Removes the abandoned temporary files of all targets whose paths start with `prefix`.
  static void sweep(const std::string& prefix);

 private:
  std::string target_, path_;
  int descriptor_ = -1;
  bool published_ = false;
};

/// Renames `finished` to `path`, and syncs the folder so that the rename survives a crash.
void publish(const std::string& finished, const std::string& path);

/// Returns the system's error code, or 0.
int write_all(int descriptor, std::string_view bytes);

}  // namespace caffe
