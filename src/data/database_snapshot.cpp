#include "data/database_snapshot.hpp"

#include <lmdb.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <filesystem>

#include "core/error.hpp"
#include "data/bus_error.hpp"

namespace caffe {
namespace {

constexpr MDB_dbi kFreeList = 0;
constexpr std::size_t kTailBytes = 64;

std::string_view view(const MDB_val& value) {
  return {static_cast<const char*>(value.mv_data), value.mv_size};
}

// Runs the work in a forked child, and returns the signal that it crashed with. Without a crash, or
// if fork fails, it returns 0.
int crash_of(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    close(STDERR_FILENO);
    for (const int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE}) std::signal(signal, _exit);
    try {
      work();
    } catch (const std::exception&) {  // the caller will get the same exception
    }
    _exit(0);
  }
  int status = 0;
  while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  return WIFEXITED(status) ? WEXITSTATUS(status) : 0;
}

std::size_t size_of_file(const std::string& file) {
  std::error_code error;
  const std::size_t bytes = std::filesystem::file_size(file, error);
  if (error) fail_system("read", file, error.value());
  return bytes;
}

}  // namespace

std::unique_ptr<DatabaseSnapshot> DatabaseSnapshot::open(const std::string& file,
                                                         const std::string& name) {
  const std::size_t bytes = size_of_file(file);
  if (bytes == 0) fail("the database ", name, " is empty (0 bytes)");
  // LMDB does not validate its pages, so a damaged one can crash the process.
  const int crash = crash_of([&] { DatabaseSnapshot(file, name); });
  if (crash == SIGBUS)
    fail("the database ", name, " is cut short: its records reach beyond its ", bytes, " bytes");
  if (crash != 0) fail("the database ", name, " is damaged");
  return std::unique_ptr<DatabaseSnapshot>(new DatabaseSnapshot(file, name));
}

DatabaseSnapshot::DatabaseSnapshot(const std::string& file, std::string name)
    : name_(std::move(name)), slot_(file), environment_(new_environment(name_)) {
  const int opened = mdb_env_open(environment_.get(), file.c_str(),
                                  MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR | MDB_NOTLS, 0);
  if (opened == MDB_INVALID) fail("the database ", name_, " is cut short, or is not an LMDB");
  check_lmdb(opened, "open", name_);
  transaction_ = begin_reading(environment_.get(), name_);

  MDB_dbi table = 0;
  MDB_envinfo info;
  MDB_stat statistics;
  check_lmdb(mdb_dbi_open(transaction_.get(), nullptr, 0, &table), "read", name_);
  check_lmdb(mdb_stat(transaction_.get(), table, &statistics), "read", name_);
  check_lmdb(mdb_env_info(environment_.get(), &info), "read", name_);
  const std::size_t bytes = size_of_file(file);
  const std::size_t needed = (info.me_last_pgno + 1) * statistics.ms_psize;
  // LMDB does not write pages that one commit both took and freed. So whole pages may be missing at
  // the end, as long as neither the records nor the list of free pages lie in them.
  if (bytes < needed && bytes % statistics.ms_psize != 0)
    fail("the database ", name_, " is cut short: it has ", bytes, " of its ", needed, " bytes");
  if (bytes < needed) last_in_file(list(kFreeList, bytes));
  if (statistics.ms_entries == 0) fail("the database ", name_, " is empty");
  entries = list(table, bytes);

  tail_ = last_in_file(entries);
  tail_ = tail_.substr(0, tail_.find_last_not_of('\0') + 1);
  tail_.remove_prefix(tail_.size() - std::min(tail_.size(), kTailBytes));
  expected_tail_ = tail_;
}

std::vector<DatabaseSnapshot::Entry> DatabaseSnapshot::list(unsigned table,
                                                            std::size_t file_bytes) const {
  MDB_stat statistics;
  MDB_cursor* opened = nullptr;
  check_lmdb(mdb_stat(transaction_.get(), table, &statistics), "read", name_);
  check_lmdb(mdb_cursor_open(transaction_.get(), table, &opened), "read", name_);
  const std::unique_ptr<MDB_cursor, void (*)(MDB_cursor*)> cursor(opened, mdb_cursor_close);
  std::vector<Entry> listed;
  listed.reserve(std::min(statistics.ms_entries, file_bytes / 8));
  while (listed.size() < statistics.ms_entries) {
    MDB_val key;
    MDB_val value;
    if (const int code = mdb_cursor_get(opened, &key, &value, MDB_NEXT))
      fail("the database ", name_, " is damaged: ", mdb_strerror(code));
    if (listed.size() > file_bytes / 8) fail("the database ", name_, " is damaged");
    listed.push_back({view(key), view(value)});
  }
  return listed;
}

// Finds the key or value that ends last, and touches its end, which crashes if the file lacks that.
std::string_view DatabaseSnapshot::last_in_file(const std::vector<Entry>& listed) const {
  if (listed.empty()) return {};
  const char* first = listed[0].key.begin();
  std::string_view last = listed[0].key;
  for (const Entry& entry : listed) {
    for (const std::string_view part : {entry.key, entry.value}) {
      first = std::min(first, part.begin());
      if (!part.empty() && part.end() > last.end()) last = part;
    }
  }
  MDB_envinfo info;
  mdb_env_info(environment_.get(), &info);
  if (last.empty() || std::cmp_greater(last.end() - first, info.me_mapsize))
    fail("the database ", name_, " is damaged");
  [[maybe_unused]] const volatile char last_byte = last.back();
  return last;
}

bool DatabaseSnapshot::try_visit(Index i, const std::function<void(std::string_view)>& work) const {
  const BusErrorGuard guard(bus_error_);
  try {
    work(entries[i].value);
  } catch (const std::exception&) {
    if (is_intact()) throw;
    return false;
  }
  return is_intact();
}

bool DatabaseSnapshot::is_intact() const {
  const bool same_tail = tail_ == expected_tail_;
  MDB_envinfo info;
  mdb_env_info(environment_.get(), &info);
  // A writer spares the pages of the last two commits, whether or not it knows of a reader.
  const bool recent = info.me_last_txnid <= mdb_txn_id(transaction_.get()) + 1;
  if (!bus_error_ && !recent && !is_protected()) return false;
  if (bus_error_ || !same_tail)
    fail("the database ", name_, " was cut short or overwritten while in use, or its disk failed");
  return true;
}

}  // namespace caffe
