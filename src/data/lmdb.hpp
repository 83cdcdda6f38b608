// Handles and errors of the LMDB library.
#pragma once

#include <memory>
#include <string>
#include <string_view>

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

/// Starts to read the latest commit, even if the database has outgrown the environment's map.
std::unique_ptr<MDB_txn, CloseLmdb> begin_reading(MDB_env* environment, const std::string& path);

}  // namespace caffe
