#pragma once

#include <deque>

#include "data/database.hpp"
#include "data/lmdb.hpp"
#include "format/atomic_file.hpp"

namespace caffe {

/// Builds a set of new databases under temporary names. Unless they are published, nothing remains.
class DatabaseWriter {
 public:
  /// Fails if a database exists, unless a killed writer of the same set left it partly published.
  explicit DatabaseWriter(const std::vector<std::string>& paths);

  /// Keys must arrive in ascending order; one beyond LMDB's limit of 511 bytes is cut.
  void append(std::size_t database, std::string key, std::string value);
  void publish();

 private:
  class Part {
   public:
    explicit Part(const std::string& target)
        : path(target), file(target, AtomicFile::Kind::kFolder) {}

    std::string contents() const { return file.path() + "/database"; }
    void begin();
    void append(std::string key, std::string value);
    void finish();

    std::string path;
    AtomicFile file;

   private:
    void commit();
    int try_commit();

    std::unique_ptr<MDB_env, CloseLmdb> environment_;
    std::vector<std::pair<std::string, std::string>> pending_;
    std::size_t pending_bytes_ = 0, map_size_ = 0;
  };

  std::string receipt() const { return parts_.back().file.path() + "/receipt"; }
  void withdraw_unfinished_set();

  std::deque<Part> parts_;
};

}  // namespace caffe
