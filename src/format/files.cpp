#include "format/files.hpp"

#include <fcntl.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/ostreamwrapper.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/error.hpp"
#include "core/host_device.hpp"
#include "format/atomic_file.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kMaxCodePoint =
    0x10ffff;  // a binary file that looks like UTF-32 has larger ones

class Descriptor {
 public:
  Descriptor(const std::string& path, int flags)
      : fd_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// RapidJSON's stream recognizes the encoding, by its byte order mark or else by its first bytes.
std::string to_utf8(std::string bytes) {
  const std::size_t size = bytes.size();
  bytes.append(4, ' ');  // the stream looks four bytes ahead, and Tell() is one code unit ahead
  rapidjson::MemoryStream memory(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(memory);
  // It is not validated, since a list may name files in Latin-1 or any other 8-bit encoding.
  if (in.GetType() == rapidjson::kUTF8) return bytes.substr(in.Tell() - 1, size + 1 - in.Tell());
  std::ostringstream text;
  rapidjson::OStreamWrapper out(text);  // its StringBuffer does arithmetic on a null pointer
  while (in.Tell() <= size) {
    unsigned code = in.Peek();  // an unpaired surrogate stays as it is
    rapidjson::AutoUTF<unsigned>::Decode(in, &code);
    rapidjson::UTF8<>::Encode(out, code <= kMaxCodePoint ? code : 0);
  }
  return text.str();
}

}  // namespace

std::string read_file(const std::string& path, std::size_t limit) {
  const Descriptor file(path, O_RDONLY);
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_system("read", path, errno);
  std::string bytes;
  std::size_t size = 0;
  while (true) {  // read to the end, because a pipe has no size
    if (size == bytes.size()) {
      const auto expected = max<std::size_t>(status.st_size, size);
      if (expected > limit) fail(path, " is larger than the limit of 2 GB");
      bytes.resize(max(expected + 1, 2 * size));
    }
    const ssize_t count = ::read(file.get(), &bytes[size], bytes.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail_system("read", path, errno);
    if (count > 0) size += count;
  }
  bytes.resize(size);
  return bytes;
}

std::string read_text_file(const std::string& path) {
  std::string text = to_utf8(read_file(path));
  if (text.find('\0') != std::string::npos) fail(path, " is a binary file, and text is needed");
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\r' && text[i + 1] != '\n' && text[i + 1] != '\r') text[i] = '\n';
  }
  return text;
}

void write_file(const std::string& path, std::string_view bytes) {
  std::error_code absent;
  if (!fs::is_other(path, absent) && !path.starts_with("/dev/std") && !path.starts_with("/dev/fd/"))
    return AtomicFile(path, AtomicFile::Kind::kFile).publish_file(bytes);
  // A pipe or a device is written to, not replaced.
  const Descriptor stream(path, O_WRONLY | O_APPEND);
  if (const int code = stream.get() < 0 ? errno : write_all(stream.get(), bytes))
    fail_system("write", path, code);
}

void reserve_standard_descriptors() {
  for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; ++descriptor) {
    if (fcntl(descriptor, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

std::uint32_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

void prepare_folder(const std::string& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail_system("create the folder", folder, error.value());
  if (access(folder.c_str(), W_OK) != 0) fail_system("write to the folder", folder, errno);
}

void prepare_file(const std::string& path) {
  std::error_code absent;
  if (!fs::is_other(path, absent)) prepare_folder(folder_of(path));
  if (fs::is_directory(path, absent)) fail_system("write", path, EISDIR);
}

std::string folder_of(const std::string& path) {
  const fs::path parent = fs::path(path).parent_path();
  return parent.empty() ? "." : parent.string();
}

}  // namespace caffe
