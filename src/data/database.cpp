#include "data/database.hpp"

#include <lmdb.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <functional>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

std::string_view view(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

// A database is a folder with data.mdb in it, or that file itself.
std::string find_data_file(const std::string& path) {
  std::error_code error;
  if (!fs::exists(path, error)) fail("the database ", path, " is missing: no such file or folder");
  if (!fs::is_directory(path, error)) return path;
  const fs::path folder(path);
  if (fs::exists(folder / "data.mdb", error)) return folder / "data.mdb";
  if (fs::exists(folder / "CURRENT", error)) {
    fail(path, " is a LevelDB database, which is not read; make an LMDB with convert_imageset");
  }
  fail("the database ", path, " is missing: the folder has no data.mdb");
}

// Runs the work in a forked child, and returns whether that crashed. If fork fails,
// it returns false.
bool crashes(const std::function<void()>& work) {
  constexpr int kCrashed = 3;
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE})
      std::signal(signal, [](int /*signal*/) { _exit(kCrashed); });
    try {
      work();
    } catch (const std::exception&) {  // the caller will get the same exception
    }
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return WIFEXITED(status) && WEXITSTATUS(status) == kCrashed;
}

}  // namespace

void check_lmdb(int code, std::string_view action, const std::string& path) {
  if (code != 0) fail("cannot ", action, " the database ", path, ": ", mdb_strerror(code));
}

std::unique_ptr<MDB_env, CloseLmdb> new_environment(const std::string& path) {
  MDB_env* environment = nullptr;
  check_lmdb(mdb_env_create(&environment), "open", path);
  return std::unique_ptr<MDB_env, CloseLmdb>(environment);
}

void CloseLmdb::operator()(MDB_env* environment) const { mdb_env_close(environment); }
void CloseLmdb::operator()(MDB_txn* transaction) const { mdb_txn_abort(transaction); }

Database::Database(std::string path)
    : path_(std::move(path)), environment_(new_environment(path_)) {
  const std::string file = find_data_file(path_);
  std::error_code error;
  const std::size_t bytes = fs::file_size(file, error);
  if (error) fail_system("read", file, error.value());
  if (bytes == 0) fail("the database ", path_, " is empty (0 bytes)");
  const auto read = [&] {
    open(file, bytes);
    list_records();
    const auto end_of = [](const auto& record) {
      return std::max(record.first.end(), record.second.end());
    };
    const char* furthest = end_of(*std::ranges::max_element(records_, {}, end_of));
    const char* nearest = std::ranges::min_element(records_, {}, [](const auto& record) {
                            return record.first.data();
                          })->first.data();
    if (static_cast<std::size_t>(furthest - nearest) > bytes)
      fail("the database ", path_, " is damaged");
    [[maybe_unused]] const volatile char last_byte = furthest[-1];
  };
  // LMDB does not validate its pages, so a damaged one can crash the process.
  if (crashes(read)) fail("the database ", path_, " is damaged");
  read();
}

void Database::open(const std::string& file, std::size_t bytes) {
  // Writers often reserve a terabyte of addresses, which a reader has no use for.
  check_lmdb(mdb_env_set_mapsize(environment_.get(), bytes), "open", path_);
  const int opened = mdb_env_open(environment_.get(), file.c_str(),
                                  MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR | MDB_NOTLS, 0);
  if (opened == MDB_INVALID) fail("the database ", path_, " is cut short, or is not an LMDB");
  check_lmdb(opened, "open", path_);

  MDB_envinfo info;
  MDB_stat statistics;
  check_lmdb(mdb_env_info(environment_.get(), &info), "read", path_);
  check_lmdb(mdb_env_stat(environment_.get(), &statistics), "read", path_);
  const std::size_t needed = (info.me_last_pgno + 1) * statistics.ms_psize;
  if (bytes < needed)
    fail("the database ", path_, " is cut short: it has ", bytes, " of its ", needed, " bytes");
  if (statistics.ms_entries == 0) fail("the database ", path_, " is empty");
  if (statistics.ms_entries > bytes / 8) fail("the database ", path_, " is damaged");
  records_.resize(statistics.ms_entries);
}

void Database::list_records() {
  MDB_txn* transaction = nullptr;
  check_lmdb(mdb_txn_begin(environment_.get(), nullptr, MDB_RDONLY, &transaction), "read", path_);
  transaction_.reset(transaction);
  MDB_dbi table = 0;
  MDB_cursor* opened = nullptr;
  check_lmdb(mdb_dbi_open(transaction, nullptr, 0, &table), "read", path_);
  check_lmdb(mdb_cursor_open(transaction, table, &opened), "read", path_);
  const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> cursor(opened, mdb_cursor_close);
  for (auto& record : records_) {
    MDB_val key;
    MDB_val value;
    if (const int code = mdb_cursor_get(opened, &key, &value, MDB_NEXT))
      fail("the database ", path_, " is damaged: ", mdb_strerror(code));
    record = {view(key), view(value)};
  }
}

std::string Database::describe(Index i) const {
  return concat(path_, " (key ", quote(key(i)), ")");
}

}  // namespace caffe
