#include "format/atomic_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "core/error.hpp"
#include "format/files.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporaryEnding = ".partial";

std::string temporary_name(const fs::path& target) {
  constexpr std::size_t kLongest = 220;  // of the 255 bytes that a name may have
  std::string name = target.filename();
  if (name.size() > kLongest)
    name = concat(name.substr(0, kLongest), std::hash<std::string>()(name));
  return target.parent_path() / concat(".", name, kTemporaryEnding);
}

// The previous writer may have renamed or removed the file while we waited for the lock.
bool is_still_named(int descriptor, const std::string& path) {
  struct stat held {};
  struct stat named {};
  return fstat(descriptor, &held) == 0 && lstat(path.c_str(), &named) == 0 &&
         held.st_ino == named.st_ino;
}

}  // namespace

AtomicFile::AtomicFile(const std::string& target, Kind kind)
    : target_(target), path_(temporary_name(target)) {
  const bool folder = kind == Kind::kFolder;
  while (true) {
    if (folder && mkdir(path_.c_str(), 0777) != 0 && errno != EEXIST)
      fail_system("write", target, errno);
    descriptor_ =
        open(path_.c_str(),
             O_CLOEXEC | O_NOFOLLOW | (folder ? O_RDONLY | O_DIRECTORY : O_WRONLY | O_CREAT), 0666);
    if (descriptor_ < 0) fail_system("write", target, errno);
    // On a file system that has no locks, we continue without one.
    const bool taken = flock(descriptor_, LOCK_EX | (kind == Kind::kFile ? 0 : LOCK_NB)) != 0 &&
                       errno == EWOULDBLOCK;
    if (!taken && is_still_named(descriptor_, path_)) return;
    close(descriptor_);
    if (taken) throw AlreadyBeingWritten(target + " is already being written");
  }
}

AtomicFile::~AtomicFile() {
  std::error_code ignored;
  if (!published_) fs::remove_all(path_, ignored);
  close(descriptor_);
}

void AtomicFile::publish_file(std::string_view bytes) {
  int code = ftruncate(descriptor_, 0) == 0 ? write_all(descriptor_, bytes) : errno;
  if (code == 0 && fsync(descriptor_) != 0) code = errno;
  if (code != 0) fail_system("write", target_, code);
  publish(path_, target_);
  published_ = true;
}

void AtomicFile::sweep(const std::string& prefix) {
  const std::string start = "." + fs::path(prefix).filename().string();
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(folder_of(prefix), ignored)) {
    if (!path.filename().string().starts_with(start) || path.extension() != kTemporaryEnding)
      continue;
    const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (descriptor < 0) continue;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_still_named(descriptor, path))
      unlink(path.c_str());
    close(descriptor);
  }
}

void publish(const std::string& finished, const std::string& path) {
  if (std::rename(finished.c_str(), path.c_str()) != 0) fail_system("write", path, errno);
  const int folder = open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);  // some file systems cannot sync a folder
  close(folder);
}

int write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(written);
  }
  return 0;
}

}  // namespace caffe
