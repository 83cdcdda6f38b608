#include "data/database.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "data/database_snapshot.hpp"
#include "data/image_file.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

bool names_database(const std::string& path) {
  std::error_code error;
  if (!fs::exists(path, error)) return !fs::path(path).has_extension() || path.ends_with("mdb");
  if (fs::is_directory(path, error)) {
    return fs::exists(path + "/data.mdb", error) ||
           std::ranges::none_of(fs::directory_iterator(path, error),
                                [](const fs::path& file) { return has_image_extension(file); });
  }
  if (!fs::is_regular_file(path, error)) return false;
  constexpr std::uint32_t kMagic = 0xbeefc0de;  // follows the header of LMDB's first page
  std::array<std::uint32_t, 5> start{};
  std::ifstream(path).read(reinterpret_cast<char*>(start.data()), sizeof start);
  return start.back() == kMagic || path.ends_with(".mdb");
}

Database::Database(std::string path)
    : path_(std::move(path)),
      file_(fs::absolute(find_data_file(path_))),
      snapshot_(DatabaseSnapshot::open(file_, path_)) {
  const std::vector<DatabaseSnapshot::Entry>& entries = snapshot_->entries;
  key_starts_.reserve(entries.size() + 1);
  for (const auto& entry : entries) key_starts_.push_back(key_starts_.back() + entry.key.size());
  keys_.reserve(key_starts_.back());
  for (const auto& entry : entries) keys_ += entry.key;
}

std::string_view Database::key(Index i) const {
  return std::string_view(keys_).substr(key_starts_[i], key_starts_[i + 1] - key_starts_[i]);
}

std::string Database::describe(Index i) const {
  return concat(path_, " (key ", quote(key(i)), ")");
}

std::string_view Database::value(Index i) const { return snapshot()->entries[i].value; }

void Database::visit(Index i, const std::function<void(std::string_view)>& work) const {
  for (SnapshotPointer now = snapshot(); !now->try_visit(i, work); now = snapshot()) replace(now);
}

Database::SnapshotPointer Database::snapshot() const {
  const std::scoped_lock lock(mutex_);
  return snapshot_;
}

// A database that had no lock file gets one from its first writer. So the latest commit can be
// protected, and the same records are found in it by their keys.
void Database::replace(const SnapshotPointer& stale) const {
  const std::scoped_lock lock(mutex_);
  if (snapshot_ != stale) return;
  std::unique_ptr<DatabaseSnapshot> latest = DatabaseSnapshot::open(file_, path_);
  if (!latest->is_protected()) {
    fail("the database ", path_,
         " has changed while in use; that needs a lock file which both the "
         "writer and this reader can write");
  }
  Index found = 0;
  for (const DatabaseSnapshot::Entry& entry : latest->entries) {
    if (found < size() && entry.key == key(found)) latest->entries[found++] = entry;
  }
  if (found < size())
    fail("the database ", path_, " has lost the key ", quote(key(found)), " while in use");
  latest->entries.resize(found);
  snapshot_ = std::move(latest);
}

}  // namespace caffe
