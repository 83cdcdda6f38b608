#include "format/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/error.hpp"
#include "core/portable.hpp"
#include "format/draft.hpp"

namespace caffe {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kLargestFile = (std::size_t{1} << 31) - 1;  // Protocol Buffers' limit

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

void append_utf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  int tail = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>((0xff80 >> tail) | (code >> (6 * tail)));
  while (tail-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * tail)) & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](std::size_t i) -> char32_t {
    return static_cast<unsigned char>(bytes[i + (big_endian ? 0 : 1)]) << 8 |
           static_cast<unsigned char>(bytes[i + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if ((code & 0xfc00) == 0xd800 && i + 3 < bytes.size()) {
      i += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(i) & 0x3ff));
    }
    append_utf8(code, text);
  }
  return text;
}

}  // namespace

std::string read_file(const std::string& path) {
  const Descriptor file(path, O_RDONLY);
  struct stat status {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) fail_system("read", path, errno);
  std::string bytes;
  std::size_t size = 0;
  while (true) {  // to the end, for a pipe has no size
    if (size == bytes.size()) {
      const auto expected = greatest<std::size_t>(status.st_size, size);
      if (expected > kLargestFile) fail(path, " is larger than the limit of 2 GB");
      bytes.resize(greatest(expected + 1, 2 * size));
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
  std::string text = read_file(path);
  if (text.starts_with("\xef\xbb\xbf")) {
    text.erase(0, 3);
  } else if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    text = from_utf16(std::string_view(text).substr(2), text[0] == '\xfe');
  } else if (text.size() >= 4 && (text[0] == 0) != (text[1] == 0) &&
             (text[0] == 0) == (text[2] == 0) && (text[1] == 0) == (text[3] == 0)) {
    text = from_utf16(text, text[0] == 0);  // it has no mark, but starts in ASCII
  }
  if (text.find('\0') != std::string::npos) fail(path, " is a binary file, and text is needed");
  return text;
}

void write_file(const std::string& path, std::string_view bytes) {
  std::error_code absent;
  if (!fs::is_other(path, absent) && !path.starts_with("/dev/std") && !path.starts_with("/dev/fd/"))
    return Draft(path, Draft::Kind::kFile).publish_file(bytes);
  // A pipe or a device is written to, not replaced.
  const Descriptor stream(path, O_WRONLY | O_APPEND);
  if (const int code = stream.get() < 0 ? errno : write_all(stream.get(), bytes))
    fail_system("write", path, code);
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
