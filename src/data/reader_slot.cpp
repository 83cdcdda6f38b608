#include "data/reader_slot.hpp"

#include <fcntl.h>
#include <lmdb.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <map>
#include <mutex>
#include <tuple>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

// Guards the opening and closing of tables and slots. A fork waits for it, so that a child can too.
std::mutex& table_mutex() {
  static std::mutex mutex;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return mutex;
}

}  // namespace

// An open lock file. LMDB allows one for each database and process, so slots share it.
class ReaderSlot::Table {
 public:
  static std::shared_ptr<Table> of(const std::string& data_file) {
    const bool in_folder = std::filesystem::path(data_file).filename() == "data.mdb";
    const std::string path = in_folder ? folder_of(data_file) : data_file;
    const std::string lock_file = path + (in_folder ? "/lock.mdb" : "-lock");
    struct stat lock {};
    struct stat data {};
    if (stat(lock_file.c_str(), &lock) != 0 || stat(data_file.c_str(), &data) != 0) return nullptr;

    static std::map<std::tuple<pid_t, dev_t, ino_t, ino_t>, std::weak_ptr<Table>> tables;
    std::erase_if(tables, [](const auto& entry) { return entry.second.expired(); });
    std::weak_ptr<Table>& known = tables[{getpid(), lock.st_dev, lock.st_ino, data.st_ino}];
    if (std::shared_ptr<Table> table = known.lock()) return table;
    auto table = std::make_shared<Table>(path, lock_file, in_folder ? 0 : MDB_NOSUBDIR);
    known = table;
    return table;
  }

  // Whoever opens a lock file that nobody has locked clears its table. LMDB's own lock is invisible
  // within the process, as to Python's `lmdb`, so this adds one that belongs to a descriptor.
  Table(const std::string& path, const std::string& lock_file, unsigned flags)
      : environment(new_environment(path)), file_(std::fopen(lock_file.c_str(), "r+e"), fclose) {
    if (!file_) fail_system("write", lock_file, errno);
    const auto apply = [&](int command, short type) {
      struct flock first_byte = {.l_type = type, .l_whence = SEEK_SET, .l_len = 1};
      if (fcntl(fileno(file_.get()), command, &first_byte) != 0)
        fail_system("lock", lock_file, errno);
      return first_byte.l_type;
    };
    if (apply(F_OFD_GETLK, F_WRLCK) != F_UNLCK) apply(F_OFD_SETLKW, F_RDLCK);
    check_lmdb(mdb_env_open(environment.get(), path.c_str(), flags | MDB_RDONLY | MDB_NOTLS, 0),
               "open", path);
    apply(F_OFD_SETLKW, F_RDLCK);
    mdb_reader_check(environment.get(), nullptr);  // frees the slots of killed readers
  }

  const pid_t process = getpid();
  const std::unique_ptr<MDB_env, CloseLmdb> environment;

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

ReaderSlot::ReaderSlot(const std::string& data_file) {
  const std::scoped_lock lock(table_mutex());
  try {
    table_ = Table::of(data_file);
    if (table_) transaction_ = begin_reading(table_->environment.get(), data_file);
  } catch (const Error&) {
    table_.reset();
  }
}

ReaderSlot::~ReaderSlot() {
  const std::scoped_lock lock(table_mutex());
  // Ending the transaction frees its slot, which may be the parent's or by now a stranger's.
  if (table_ && (table_->process != getpid() || !is_held())) std::ignore = transaction_.release();
  transaction_.reset();
  table_.reset();
}

bool ReaderSlot::is_held() const {
  if (!transaction_) return false;
  struct Search {
    pid_t process;
    std::size_t commit;
    bool found = false;
  } search{table_->process, mdb_txn_id(transaction_.get())};
  // LMDB shows its table only as text, with a line for each slot: process, thread and commit.
  const auto examine = [](const char* line, void* context) {
    Search& wanted = *static_cast<Search*>(context);
    Search slot{};
    if (std::sscanf(line, "%d %*x %zu", &slot.process, &slot.commit) == 2)
      wanted.found |= slot.process == wanted.process && slot.commit == wanted.commit;
    return 0;
  };
  mdb_reader_list(table_->environment.get(), examine, &search);
  return search.found;
}

}  // namespace caffe
