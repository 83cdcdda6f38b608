// The one reader and the one writer of whole files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace caffe {

constexpr std::size_t kLargestMessage = (std::size_t{1} << 31) - 1;  // Protocol Buffers' limit
constexpr std::size_t kAnySize = SIZE_MAX;

std::string read_file(const std::string& path, std::size_t limit = kLargestMessage);

/// Returns UTF-8 without a byte order mark, whether the file is in UTF-8, UTF-16 or UTF-32. The
/// bytes of an 8-bit encoding are unchanged, and a lone CR becomes LF. Fails for a binary file.
std::string read_text_file(const std::string& path);

/// Writes under a temporary name, syncs and renames: `path` is whole or untouched, even if the
/// disk fills or the power fails.
void write_file(const std::string& path, std::string_view bytes);

/// If standard input, output or error is closed, the next file to be opened takes its number, and
/// then receives the log. This fills such gaps with descriptors on which every write fails.
void reserve_standard_descriptors();

/// CRC-32.
std::uint32_t checksum(std::string_view bytes);

/// Creates a folder, with its parents, if need be, and checks that it can be written to.
void prepare_folder(const std::string& folder);

/// Checks, before any long work, that `path` can then be written.
void prepare_file(const std::string& path);

/// The folder that holds `path`: "." for a bare name.
std::string folder_of(const std::string& path);

}  // namespace caffe
