#include "data/lmdb.hpp"

#include <lmdb.h>

#include "core/error.hpp"

namespace caffe {

void CloseLmdb::operator()(MDB_env* environment) const { mdb_env_close(environment); }
void CloseLmdb::operator()(MDB_txn* transaction) const { mdb_txn_abort(transaction); }

void check_lmdb(int code, std::string_view action, const std::string& path) {
  if (code != 0) fail("cannot ", action, " the database ", path, ": ", mdb_strerror(code));
}

std::unique_ptr<MDB_env, CloseLmdb> new_environment(const std::string& path) {
  MDB_env* environment = nullptr;
  check_lmdb(mdb_env_create(&environment), "open", path);
  // Writers often reserve a terabyte of addresses. LMDB rounds this up to the pages in use.
  mdb_env_set_mapsize(environment, 1);
  return std::unique_ptr<MDB_env, CloseLmdb>(environment);
}

std::unique_ptr<MDB_txn, CloseLmdb> begin_reading(MDB_env* environment, const std::string& path) {
  MDB_txn* transaction = nullptr;
  int code = mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction);
  for (int tries = 0; code == MDB_MAP_RESIZED && tries < 100; ++tries) {
    check_lmdb(mdb_env_set_mapsize(environment, 1), "read", path);
    code = mdb_txn_begin(environment, nullptr, MDB_RDONLY, &transaction);
  }
  check_lmdb(code, "read", path);
  return std::unique_ptr<MDB_txn, CloseLmdb>(transaction);
}

}  // namespace caffe
