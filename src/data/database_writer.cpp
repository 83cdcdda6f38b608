#include "data/database_writer.hpp"

#include <fcntl.h>
#include <lmdb.h>
#include <sys/stat.h>
#include <unistd.h>
#include <boost/algorithm/string/trim.hpp>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kCommitBytes = std::size_t{32} << 20;

// LMDB reports any short write as an I/O error. One more write reveals the real reason.
int reason_for_short_write(const fs::path& file) {
  const int descriptor = open(file.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (descriptor < 0) return EIO;
  const int reason = write_all(descriptor, std::string(kCommitBytes, '\0'));
  close(descriptor);
  return reason != 0 ? reason : EIO;
}

bool is_taken(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

// Identifies a database's file, in a way that survives a rename.
std::string identity(const std::string& database) {
  struct stat file {};
  if (lstat((database + "/data.mdb").c_str(), &file) != 0) return "absent";
  return concat(file.st_ino, ':', file.st_size, ':', file.st_mtim.tv_sec, '.',
                file.st_mtim.tv_nsec);
}

}  // namespace

DatabaseWriter::DatabaseWriter(const std::vector<std::string>& paths) {
  const auto refuse = [](const std::string& path) {
    fail(path, " already exists; remove it, or choose another name");
  };
  if (is_taken(paths.back())) refuse(*std::ranges::find_if(paths, is_taken));
  std::vector<fs::path> seen;
  for (const std::string& given : paths) {
    const std::string path = boost::trim_right_copy_if(given, boost::is_any_of("/"));
    if (path.empty()) fail("a database needs a name, not ", quote(given));
    const fs::path whole = fs::absolute(path).lexically_normal();
    if (std::ranges::count(seen, whole) > 0)
      fail("each needs a database of its own, but two are ", given);
    seen.push_back(whole);
    prepare_folder(folder_of(path));
    parts_.emplace_back(path);
  }
  withdraw_unfinished_set();
  for (const Part& part : parts_) {
    if (is_taken(part.path)) refuse(part.path);
  }
  for (Part& part : parts_) part.begin();
}

// No system call renames several things atomically. So a receipt lists the databases that were
// about to be published; while the last of them is missing, the others can be rolled back.
void DatabaseWriter::withdraw_unfinished_set() {
  if (!is_taken(receipt())) return;
  const std::vector<std::string> ours = split(read_file(receipt()), '\n');
  for (const Part& part : parts_) {
    if (std::ranges::count(ours, identity(part.path)) > 0)
      caffe::publish(part.path, part.contents());
  }
}

void DatabaseWriter::append(std::size_t database, std::string key, std::string value) {
  parts_.at(database).append(std::move(key), std::move(value));
}

void DatabaseWriter::publish() {
  std::string identities;
  for (Part& part : parts_) {
    part.finish();
    identities += identity(part.contents()) + '\n';
  }
  if (parts_.size() > 1) write_file(receipt(), identities);
  try {
    for (const Part& part : parts_) caffe::publish(part.contents(), part.path);
  } catch (const Error&) {
    withdraw_unfinished_set();
    throw;
  }
}

void DatabaseWriter::Part::begin() {
  std::error_code ignored;
  fs::remove_all(contents(), ignored);
  if (mkdir(contents().c_str(), 0777) != 0) fail_system("write", path, errno);
  environment_ = new_environment(path);
  map_size_ = 2 * kCommitBytes;
  check_lmdb(mdb_env_set_mapsize(environment_.get(), map_size_), "create", path);
  check_lmdb(mdb_env_open(environment_.get(), contents().c_str(), MDB_NOSYNC | MDB_NOLOCK, 0666),
             "create", path);
}

void DatabaseWriter::Part::append(std::string key, std::string value) {
  key.resize(min<std::size_t>(key.size(), mdb_env_get_maxkeysize(environment_.get())));
  pending_bytes_ += key.size() + value.size();
  pending_.emplace_back(std::move(key), std::move(value));
  if (pending_bytes_ >= kCommitBytes) commit();
}

int DatabaseWriter::Part::try_commit() {
  MDB_txn* begun = nullptr;
  if (const int code = mdb_txn_begin(environment_.get(), nullptr, 0, &begun)) return code;
  std::unique_ptr<MDB_txn, CloseLmdb> transaction(begun);
  MDB_dbi table = 0;
  if (const int code = mdb_dbi_open(begun, nullptr, 0, &table)) return code;
  for (auto& [key, value] : pending_) {
    MDB_val key_bytes{key.size(), key.data()};
    MDB_val value_bytes{value.size(), value.data()};
    if (const int code = mdb_put(begun, table, &key_bytes, &value_bytes, MDB_APPEND)) return code;
  }
  return mdb_txn_commit(transaction.release());
}

void DatabaseWriter::Part::commit() {
  int code = 0;
  while ((code = try_commit()) == MDB_MAP_FULL) {
    map_size_ *= 2;
    check_lmdb(mdb_env_set_mapsize(environment_.get(), map_size_), "write", path);
  }
  if (code == EIO) code = reason_for_short_write(fs::path(contents()) / "data.mdb");
  check_lmdb(code, "write", path);
  pending_.clear();
  pending_bytes_ = 0;
}

void DatabaseWriter::Part::finish() {
  commit();
  check_lmdb(mdb_env_sync(environment_.get(), 1), "write", path);
  environment_.reset();
}

}  // namespace caffe
