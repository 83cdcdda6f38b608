// LMDB databases.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "core/host_device.hpp"

namespace caffe {

class DatabaseSnapshot;

/// Whether a path that could also be a list is meant as a database.
bool names_database(const std::string& path);

/// The records that a database had when it was opened, in key order, for any number of threads.
/// It creates no file and needs to write none, so it works on read-only disks.
class Database {
 public:
  explicit Database(std::string path);

  const std::string& path() const { return path_; }
  Index size() const { return std::ssize(key_starts_) - 1; }
  std::string_view key(Index i) const;
  /// For messages: `train_lmdb (key "00000012_a.png")`.
  std::string describe(Index i) const;

  /// Returns `work(value)`, which is called again if a writer moved the value meanwhile. Fails if
  /// the file has been cut short.
  template <class Work>
  auto read(Index i, const Work& work) const {
    decltype(work(std::string_view())) result{};
    const auto keep_result = [&](std::string_view value) { result = work(value); };
    visit(i, std::cref(keep_result));
    return result;
  }
  /// The mapped bytes themselves, for a database that is known not to change.
  std::string_view value(Index i) const;

 private:
  using SnapshotPointer = std::shared_ptr<const DatabaseSnapshot>;

  void visit(Index i, const std::function<void(std::string_view)>& work) const;
  SnapshotPointer snapshot() const;
  void replace(const SnapshotPointer& stale) const;

  std::string path_, file_;
  std::string keys_;  // a copy, end to end, since a writer may reuse their pages
  std::vector<std::size_t> key_starts_ = {0};
  mutable std::mutex mutex_;
  mutable SnapshotPointer snapshot_;
};

}  // namespace caffe
