#include "format/name_lock.hpp"

#include <unistd.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "format/atomic_file.hpp"

namespace caffe {

std::shared_ptr<void> lock_name(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::pair<pid_t, std::string>, std::weak_ptr<void>> held;
  const std::scoped_lock guard(mutex);
  const std::string name =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path + ".lock"));
  std::weak_ptr<void>& entry = held[{getpid(), name}];
  std::shared_ptr<void> lock = entry.lock();
  try {
    if (!lock) entry = lock = std::make_shared<AtomicFile>(name, AtomicFile::Kind::kLock);
  } catch (const AlreadyBeingWritten&) {
    return nullptr;
  }
  return lock;
}

}  // namespace caffe
