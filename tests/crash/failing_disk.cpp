// A library to preload. It counts the calls that change files, and at number FAIL_AT either fails
// that call with "no space" or, with FAIL_BY_KILL, kills the process. A write first does half its
// job.
#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace {

bool is_due() {
  static long calls = 0;
  const char* target = std::getenv("FAIL_AT");
  return target != nullptr && ++calls == std::strtol(target, nullptr, 10);
}

int strike() {
  std::fputs("struck\n", stderr);
  if (std::getenv("FAIL_BY_KILL") != nullptr) std::raise(SIGKILL);
  errno = ENOSPC;
  return -1;
}

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" {

ssize_t write(int file, const void* bytes, size_t count) {
  const bool due = file > STDERR_FILENO && is_due();
  const ssize_t written = real(write, "write")(file, bytes, due ? count / 2 : count);
  return due ? strike() : written;
}

ssize_t pwrite(int file, const void* bytes, size_t count, off_t offset) {
  const bool due = is_due();
  const ssize_t written = real(pwrite, "pwrite")(file, bytes, due ? count / 2 : count, offset);
  return due ? strike() : written;
}

ssize_t writev(int file, const iovec* parts, int count) {
  return file > STDERR_FILENO && is_due() ? strike() : real(writev, "writev")(file, parts, count);
}
int fsync(int file) { return is_due() ? strike() : real(fsync, "fsync")(file); }
int fdatasync(int file) { return is_due() ? strike() : real(fdatasync, "fdatasync")(file); }
int rename(const char* from, const char* to) noexcept {
  return is_due() ? strike() : real(rename, "rename")(from, to);
}
int remove(const char* path) noexcept { return is_due() ? strike() : real(remove, "remove")(path); }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
