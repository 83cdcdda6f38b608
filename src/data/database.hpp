// LMDB databases.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/host_device.hpp"

struct MDB_env;
struct MDB_txn;

namespace caffe {

struct CloseLmdb {
  void operator()(MDB_env* environment) const;
  void operator()(MDB_txn* transaction) const;
};

/// Fails with LMDB's reason, unless the code is 0.
void check_lmdb(int code, std::string_view action, const std::string& path);
std::unique_ptr<MDB_env, CloseLmdb> new_environment(const std::string& path);

/// The records of a database in key order, for any number of threads. It takes no lock and writes
/// nothing, so it works on read-only disks; the database must not change meanwhile.
class Database {
 public:
  explicit Database(std::string path);

  const std::string& path() const { return path_; }
  Index size() const { return std::ssize(records_); }
  std::string_view key(Index i) const { return records_[i].first; }
  std::string_view value(Index i) const { return records_[i].second; }
  /// For messages: `train_lmdb (key "00000012_a.png")`.
  std::string describe(Index i) const;

 private:
  void open(const std::string& file, std::size_t bytes);
  void list_records();

  std::string path_;
  std::unique_ptr<MDB_env, CloseLmdb> environment_;
  std::unique_ptr<MDB_txn, CloseLmdb> transaction_;
  std::vector<std::pair<std::string_view, std::string_view>> records_;  // into the mapped file
};

}  // namespace caffe
